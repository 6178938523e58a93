//! Finds the parent of a new span or call, and whether it is recorded.

use spanscope_format::{Nanos, Runner, SiteId, SpanId};
use tracing::span::Id;

use crate::admission::{self, Admission, Newcomer, Parent};
use crate::entered::{Entered, Owner};
use crate::recorder::Recorder;
use crate::span_table::Link;
use crate::thread;

/// The innermost span around something, of those that the profiler times.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Nearest {
    None,
    Span(Link),
    /// There is one, but the table had no room for it.
    Lost,
}

impl Nearest {
    pub fn link(self) -> Option<Link> {
        if let Self::Span(link) = self { Some(link) } else { None }
    }
}

/// Where a new span or call stands.
pub(crate) struct Place {
    pub parent: Option<SpanId>,
    /// The span that a new span keeps open, and must release.
    pub held: Option<Link>,
    pub admission: Admission,
    pub in_request: bool,
    /// The parent's call site, unless that is a request's.
    pub inner_site: Option<SiteId>,
    /// That site is the user's, and so says where a call is.
    pub is_in_own_code: bool,
    pub request_shape: u16,
    /// Its parent has had several children before it.
    pub is_late: bool,
}

impl Place {
    const ROOT: Self = Self {
        parent: None,
        held: None,
        admission: Admission::Recorded,
        in_request: false,
        inner_site: None,
        is_in_own_code: false,
        request_shape: 0,
        is_late: false,
    };
}

impl Recorder {
    /// The span around what this thread is doing.
    #[inline(always)]
    pub fn current(&self, runner: Runner) -> Nearest {
        Entered::with(|entered| {
            entered.current(Owner::of(self), runner).map_or(Nearest::None, |visit| visit.nearest)
        })
    }

    /// The span around a new span or event, which may name its parent.
    #[inline(always)]
    pub fn nearest(&self, explicit: Option<&Id>, is_contextual: bool) -> Nearest {
        match explicit.map(Id::into_u64) {
            Some(key) => {
                self.open.update(key, |span| span.nearest(key)).unwrap_or_else(|| self.missing())
            }
            None if is_contextual => self.current(thread::runner()),
            None => Nearest::None,
        }
    }

    /// What stands for a span that is not in the table. If there has always been room, the span is
    /// from before a fork, and belongs to the parent's capture.
    #[cold]
    pub fn missing(&self) -> Nearest {
        if self.open.has_overflowed() { Nearest::Lost } else { Nearest::None }
    }

    #[inline(always)]
    pub fn place(&self, newcomer: Newcomer, creator: Runner, now: Nanos, near: Nearest) -> Place {
        let pressure = self.buffers.pressure();
        let admit = |parent| admission::admit(newcomer, parent, pressure, self.sample);
        let serves = newcomer == Newcomer::ServerSpan;
        let held = near.link().filter(|_| newcomer != Newcomer::Call);
        let under = |link| {
            self.open.update_linked(link, |parent| {
                let (in_request, age) = (parent.in_request, now - parent.created);
                let admission =
                    admit(Some(Parent { admission: parent.admission, in_request, age }));
                parent.stays.note_child(creator);
                if admission != Admission::Recorded {
                    parent.mark_gaps();
                }
                parent.children = parent.children.saturating_add(1);
                parent.holds += u32::from(held.is_some());
                let is_orphan = admission == Admission::Recorded && parent.admission != admission;
                Place {
                    parent: (!is_orphan).then_some(parent.id),
                    held,
                    admission,
                    in_request: in_request || serves,
                    inner_site: (!parent.serves).then_some(parent.site),
                    is_in_own_code: !parent.serves && parent.is_own_code,
                    request_shape: parent.request_shape,
                    is_late: parent.children > 4,
                }
            })
        };
        near.link().and_then(under).unwrap_or_else(|| {
            if serves || !matches!(near, Nearest::Lost) {
                Place { admission: admit(None), in_request: serves, ..Place::ROOT }
            } else {
                Place { admission: Admission::Dropped, in_request: true, ..Place::ROOT }
            }
        })
    }

    /// A span that only the host wants changes nothing in its parent, and only holds it.
    pub fn place_untimed(&self, near: Nearest) -> Place {
        let hold = |link: &Link| self.open.update_linked(*link, |span| span.holds += 1).is_some();
        Place { held: near.link().filter(hold), ..Place::ROOT }
    }
}
