//! Gives a span its frame from its label.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use spanscope_format::{Label, Part, Protocol, SpanKind};

use super::labels::{LabelId, Labels};
use super::sql::tokens::fingerprint;
use super::sql::without_table_numbers;
use super::stacks::Stacks;
use crate::model::{CallShape, Frame, FrameId, Frames, Role, Shard, Wait};
use crate::text::printable;

/// Everything that is kept once and referred to by number. Sources and the timeline share it.
#[derive(Default)]
pub(crate) struct Catalog {
    pub frames: Frames,
    pub labels: Labels,
    pub stacks: Stacks,
    statements: Statements,
}

impl Catalog {
    /// The frame that a span gets from its fields. `plain` is the one that it has without them.
    pub fn labelled(&mut self, plain: FrameId, label: &Label) -> FrameId {
        self.statements.frame(plain, label, &mut self.frames)
    }

    /// The same for a label in `labels`. It is worked out only once.
    pub fn labelled_by_id(&mut self, plain: FrameId, label: LabelId) -> FrameId {
        let make = |label: &Label| self.statements.frame(plain, label, &mut self.frames);
        self.labels.frame(plain, label, make)
    }

    /// The frames as a report names them: a table that is so far the only one of its family has
    /// its number back.
    pub fn named_frames(&self) -> Frames {
        self.frames.renamed(|name| self.statements.only_members.get(name).cloned().flatten())
    }
}

/// What is remembered so that statements which mean the same get the same name.
#[derive(Default)]
struct Statements {
    /// The first spelling of each statement, by its fingerprint.
    spellings: HashMap<String, Arc<str>>,
    /// A family is one statement on numbered tables. This has the name of each family's only
    /// member, until there is a second.
    only_members: HashMap<Arc<str>, Option<Arc<str>>>,
}

impl Statements {
    fn frame(&mut self, plain: FrameId, label: &Label, frames: &mut Frames) -> FrameId {
        if let Some(pool) = label.get(Part::Pool) {
            let name = printable(&format!("(waiting for pool {pool})"));
            return frames.intern(Frame::placeless(name.into(), Role::Wait(Wait::Pool)));
        }
        if label.get(Part::Scheduling).is_some() {
            return frames.invented("(waiting to run)", Role::Wait(Wait::Scheduling));
        }
        let mut frame = described(frames[plain].clone(), label);
        if frame.is_sql() {
            frame.name = self.spelling(frame.name, frames);
            frame.shard = self.shard(&frame, frames);
        }
        frames.intern(frame)
    }

    fn spelling(&mut self, statement: Arc<str>, frames: &Frames) -> Arc<str> {
        match self.spellings.entry(fingerprint(&statement)) {
            Entry::Vacant(_) if frames.is_full() => statement,
            spelling => spelling.or_insert(statement).clone(),
        }
    }

    fn shard(&mut self, frame: &Frame, frames: &mut Frames) -> Option<Shard> {
        let (name, number) = without_table_numbers(&frame.name)?;
        let name = self.spelling(name.into(), frames);
        if frames.is_full() && !self.only_members.contains_key(&name) {
            return None;
        }
        let only =
            self.only_members.entry(name.clone()).or_insert_with(|| Some(frame.name.clone()));
        only.take_if(|only| *only != frame.name);
        Some(Shard { number, family: frames.intern(Frame { name, shard: None, ..frame.clone() }) })
    }
}

/// Gives a frame the name and the role that its label says.
fn described(frame: Frame, label: &Label) -> Frame {
    let protocol = label.protocol();
    let subject = label.subject().filter(|_| protocol.is_some() || label.is_server());
    let given_name = label.get(Part::Name).filter(|name| !name.is_empty());
    // An HTTP client that records no path still says whom it calls.
    let needs_host = subject.is_none() && protocol == Some(Protocol::Http);
    let parts = [
        subject.as_deref().or(given_name).or(Some(&frame.span_name)),
        label.get(Part::Host).filter(|_| needs_host),
        label.get(Part::Qualifier),
    ];
    let name = Vec::from_iter(parts.into_iter().flatten()).join(" ");
    let role = match protocol {
        Some(protocol) => Role::Call(CallShape::of(protocol, label, &name, subject.is_some())),
        None if label.is_server() => Role::Server,
        None if label.kind == Some(SpanKind::Consumer) => Role::Consumer,
        None => Role::Span,
    };
    Frame { name: printable(&name).into(), role, ..frame }
}
