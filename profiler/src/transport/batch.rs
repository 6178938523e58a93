//! The records of one thread, on their way to the writer. Spans are packed already, but fields are
//! still raw: redacting them is slow, so that is left to the writer's thread.

use spanscope_format::{Backend, Field, Nanos, Runner, SiteId, SpanId, StackId};

use super::texts::FieldTexts;

/// The most memory that each list of an emptied batch keeps for reuse.
const KEPT_BYTES: usize = 512 << 10;

/// What a group of raw fields belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner {
    Span(SpanId),
    Call(TimedCall),
}

/// A call or a wait that has no span of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimedCall {
    pub parent: Option<SpanId>,
    pub runner: Runner,
    pub start: Nanos,
    pub duration: Nanos,
    pub source: CallSource,
    pub outcome: Outcome,
}

/// How the profiler came to know of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallSource {
    /// It is no call to another system, but a wait for a connection or for a worker.
    Wait,
    /// An adapter timed it.
    Timer,
    /// A driver logged it, as it logs every statement.
    StatementLog(Backend),
    /// A driver logged it only because it was slow.
    SlowStatementLog(Backend),
}

impl CallSource {
    /// What is known of the database's dialect, apart from the call's fields.
    pub fn backend(self) -> Backend {
        match self {
            Self::StatementLog(backend) | Self::SlowStatementLog(backend) => backend,
            Self::Wait | Self::Timer => Backend::Unknown,
        }
    }
}

/// What a driver tells of a call's result.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outcome {
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub batch: Option<u64>,
    pub failed: bool,
}

/// The fields that one span or call was given at one time. Calls are stored in a list of their own,
/// which keeps this struct small, and so the memory that moves to the writer's core.
struct Group {
    /// The span that has the fields. `None` means that they belong to the next entry of `calls`.
    span: Option<SpanId>,
    stack: Option<StackId>,
    /// How many entries of `Batch::fields` are in this group.
    count: usize,
}

/// Unredacted fields that were recorded together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RawFields<'a> {
    fields: &'a [(Field, u32)],
    text: &'a str,
}

impl<'a> RawFields<'a> {
    pub fn iter(self) -> impl Iterator<Item = (Field, &'a str)> {
        let mut rest = self.text;
        self.fields.iter().map(move |&(field, length)| (field, split_off(&mut rest, length)))
    }
}

fn split_off<'a>(text: &mut &'a str, length: u32) -> &'a str {
    let start;
    (start, *text) = text.split_at_checked(length as usize).unwrap_or_default();
    start
}

/// The records of one thread since the writer last came.
#[derive(Default)]
pub(crate) struct Batch {
    /// One block of packed spans.
    pub spans: Vec<u8>,
    /// For each site id, whether a span in `spans` uses it. The chunk must define those sites.
    has_site: Vec<bool>,
    /// Pairs of a span and the span that it follows from.
    pub follows: Vec<(SpanId, SpanId)>,
    pub dropped: u64,
    pub sampled_out: u64,
    /// Raw fields are stored flat, to spare allocations. A group covers some entries of `fields`,
    /// and each of those gives the length of its piece of `text`.
    groups: Vec<Group>,
    calls: Vec<TimedCall>,
    fields: Vec<(Field, u32)>,
    text: Vec<u8>,
    /// How many of its bytes have been added to the shared backlog counter.
    pub charged: usize,
}

impl Batch {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.spans.len()
            + self.text.len()
            + size_of_val(self.groups.as_slice())
            + size_of_val(self.calls.as_slice())
            + size_of_val(self.fields.as_slice())
            + size_of_val(self.follows.as_slice())
    }

    pub fn sites(&self) -> impl Iterator<Item = SiteId> {
        (0..).zip(&self.has_site).filter_map(|(id, is_used)| is_used.then_some(SiteId(id)))
    }

    #[inline(always)]
    pub fn note_site(&mut self, site: SiteId) {
        let at = site.0 as usize;
        if at >= self.has_site.len() {
            self.has_site.resize(at + 1, false);
        }
        self.has_site[at] = true;
    }

    /// Each group of fields, with its owner and its stack sample.
    pub fn groups(&self) -> impl Iterator<Item = (Owner, Option<StackId>, RawFields<'_>)> {
        let (mut calls, mut fields) = (self.calls.iter(), self.fields.as_slice());
        let mut text = str::from_utf8(&self.text).unwrap_or_default();
        self.groups.iter().map_while(move |group| {
            let owner =
                group.span.map(Owner::Span).or_else(|| calls.next().copied().map(Owner::Call))?;
            let fields = fields.split_off(..group.count)?;
            let text = split_off(&mut text, fields.iter().map(|(_, length)| length).sum());
            Some((owner, group.stack, RawFields { fields, text }))
        })
    }

    #[inline]
    pub fn add_fields(&mut self, owner: Owner, stack: Option<StackId>, texts: &FieldTexts) {
        let span = match owner {
            Owner::Span(span) => Some(span),
            Owner::Call(call) => {
                self.calls.push(call);
                None
            }
        };
        self.groups.push(Group { span, stack, count: texts.fields.len() });
        self.fields.extend_from_slice(&texts.fields);
        self.text.extend_from_slice(&texts.text);
    }

    /// Empties it, keeping about as much memory as it needed.
    pub fn reset(&mut self) {
        fn recycle<T>(items: &mut Vec<T>) {
            let keep = (items.len() * 2).min(KEPT_BYTES / size_of::<T>());
            items.clear();
            items.shrink_to(keep);
        }
        recycle(&mut self.spans);
        recycle(&mut self.follows);
        recycle(&mut self.groups);
        recycle(&mut self.calls);
        recycle(&mut self.fields);
        recycle(&mut self.text);
        self.has_site.fill(false);
        (self.dropped, self.sampled_out, self.charged) = (0, 0, 0);
    }
}
