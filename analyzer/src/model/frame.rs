use std::collections::hash_map::Entry;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use spanscope_format::{Caller, Label, Part, Protocol, SpanKind, is_own_code};

use super::call::CallShape;
use super::{Location, Stack};
use crate::calls::sql::tokens::fingerprint;
use crate::calls::sql::without_table_numbers;
use crate::text::printable;

/// The name of the stand-in parent of calls that have none.
pub(crate) const OUTSIDE_SPANS: &str = "(calls outside any span)";

/// Names that come after this many are counted together.
pub(crate) const MAX_FRAMES: usize = 50_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(u32);

impl FrameId {
    /// Stands for a frame that cannot be made yet. These are counted down from the largest id.
    pub fn pending(number: usize) -> Self {
        Self(u32::MAX - number as u32)
    }

    /// The number that it has if it is pending. That of a real frame is larger than any in use.
    pub fn pending_number(self) -> usize {
        (u32::MAX - self.0) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Span,
    Server,
    /// It handles a message, so its parent does not wait for it.
    Consumer,
    Call(CallShape),
    /// It stands in as the parent of calls that have none. Its own time means nothing.
    StandIn,
    Unrecorded,
    Wait(Wait),
}

/// What a node of the tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// Work in the process.
    Span,
    /// Work outside it.
    Call,
    /// Time in a queue.
    Wait,
    /// Time about which the capture says nothing.
    Unrecorded,
}

/// What is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wait {
    /// A thread, between a span's creation and its first entry.
    Start,
    /// A worker, between a wake and the poll.
    Scheduling,
    Pool,
}

/// What spans of one kind have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    /// Its statement or route if it has one, and otherwise the span's name.
    pub name: Arc<str>,
    pub span_name: Arc<str>,
    pub service: Option<Arc<str>>,
    /// Only places in the user's own code are kept: a dependency's line is no place for a fix.
    pub location: Option<Location>,
    pub role: Role,
    pub shard: Option<Shard>,
}

/// Marks a statement on a numbered table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shard {
    pub number: u32,
    /// The frame that stands for the same statement on all of those tables.
    pub family: FrameId,
}

impl Frame {
    fn placeless(name: Arc<str>, role: Role) -> Self {
        Self { span_name: name.clone(), name, service: None, location: None, role, shard: None }
    }

    pub fn call(&self) -> Option<CallShape> {
        match self.role {
            Role::Call(shape) => Some(shape),
            _ => None,
        }
    }

    pub fn kind(&self) -> NodeKind {
        match self.role {
            Role::Call(_) => NodeKind::Call,
            Role::Wait(_) => NodeKind::Wait,
            Role::Unrecorded => NodeKind::Unrecorded,
            _ => NodeKind::Span,
        }
    }

    pub fn is_sql(&self) -> bool {
        self.call().is_some_and(|call| call.protocol == Protocol::Sql)
    }

    pub fn is_call(&self) -> bool {
        self.call().is_some()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Frames {
    frames: Vec<Frame>,
    ids: HashMap<Frame, FrameId>,
    queued: HashMap<FrameId, FrameId>,
    callers: HashMap<Stack, Location>,
    /// The first spelling of each statement, by its fingerprint.
    spellings: HashMap<String, Arc<str>>,
    /// For each family's name, that of its only member, until there is a second.
    only_members: HashMap<Arc<str>, Option<Arc<str>>>,
}

impl Frames {
    /// The frame of a span whose fields say nothing more.
    pub fn plain(
        &mut self,
        name: &str,
        service: Option<&str>,
        file: Option<&str>,
        line: Option<u32>,
    ) -> FrameId {
        let name: Arc<str> =
            printable(if name.trim().is_empty() { "(unnamed)" } else { name }).into();
        let location = file.filter(|file| is_own_code(file)).map(|file| Location {
            span: name.clone(),
            file: Some(printable(file).into()),
            line,
        });
        let service = service.map(|service| printable(service).into());
        self.intern(Frame {
            span_name: name.clone(),
            name,
            service,
            location,
            role: Role::Span,
            shard: None,
        })
    }

    /// The frame that a span gets from its fields.
    pub fn labelled(&mut self, plain: FrameId, label: &Label) -> FrameId {
        if let Some(pool) = label.get(Part::Pool) {
            let name = Arc::<str>::from(printable(&format!("(waiting for pool {pool})")));
            return self.intern(Frame::placeless(name, Role::Wait(Wait::Pool)));
        }
        if label.get(Part::Scheduling).is_some() {
            return self.invented("(waiting to run)", Role::Wait(Wait::Scheduling));
        }
        let mut frame = self[plain].clone();
        let protocol = label.protocol();
        let subject = label.subject().filter(|_| protocol.is_some() || label.is_server());
        let mut name = subject.clone().unwrap_or_else(|| {
            label
                .get(Part::Name)
                .filter(|name| !name.is_empty())
                .unwrap_or(&frame.span_name)
                .to_owned()
        });
        // A client that records no path still says whom it calls.
        if let Some(host) =
            label.get(Part::Host).filter(|_| subject.is_none() && protocol == Some(Protocol::Http))
        {
            name = format!("{name} {host}");
        }
        if let Some(qualifier) = label.get(Part::Qualifier) {
            name = format!("{name} {qualifier}");
        }
        frame.name = printable(&name).into();
        frame.role = match protocol {
            Some(protocol) => Role::Call(CallShape::of(protocol, label, &name, subject.is_some())),
            None if label.is_server() => Role::Server,
            None if label.kind == Some(SpanKind::Consumer) => Role::Consumer,
            None => Role::Span,
        };
        if protocol == Some(Protocol::Sql) {
            frame.name = self.spelling(frame.name);
            frame.shard = self.shard(&frame);
        }
        self.intern(frame)
    }

    fn spelling(&mut self, statement: Arc<str>) -> Arc<str> {
        let (is_full, spelling) = (self.is_full(), self.spellings.entry(fingerprint(&statement)));
        match spelling {
            Entry::Vacant(_) if is_full => statement,
            _ => spelling.or_insert(statement).clone(),
        }
    }

    pub fn all(&self) -> &[Frame] {
        &self.frames
    }

    /// For a copy, which is only read.
    pub fn copy_in(&mut self, frames: Vec<Frame>) {
        self.frames.extend(frames);
    }

    pub fn is_full(&self) -> bool {
        self.frames.len() >= MAX_FRAMES
    }

    fn shard(&mut self, frame: &Frame) -> Option<Shard> {
        let (name, number) = without_table_numbers(&frame.name)?;
        let name = self.spelling(name.into());
        if self.is_full() && !self.only_members.contains_key(&name) {
            return None;
        }
        let only =
            self.only_members.entry(name.clone()).or_insert_with(|| Some(frame.name.clone()));
        only.take_if(|only| *only != frame.name);
        Some(Shard { number, family: self.intern(Frame { name, shard: None, ..frame.clone() }) })
    }

    /// A table that turned out to be the only one of its kind gets its number back.
    pub fn name_lone_tables(&mut self) {
        for frame in &mut self.frames {
            if let Some(Some(only)) = self.only_members.get(&frame.name) {
                frame.name = only.clone();
            }
        }
    }

    /// The frame of the wait before a span's first entry.
    pub fn queued(&mut self, id: FrameId) -> FrameId {
        if let Some(known) = self.queued.get(&id) {
            return *known;
        }
        let queued = self.derived(id, |frame| {
            frame.name = format!("(queued) {}", frame.name).into();
            (frame.role, frame.shard) = (Role::Wait(Wait::Start), None);
        });
        *self.queued.entry(id).or_insert(queued)
    }

    pub fn add_caller(&mut self, process: u16, caller: &Caller) {
        let file = caller.file.as_deref().map(|file| printable(file).into());
        let location =
            Location { span: printable(&caller.function).into(), file, line: caller.line };
        self.callers.insert(Stack { process, id: caller.stack }, location);
    }

    pub fn caller(&self, stack: Stack) -> Option<&Location> {
        self.callers.get(&stack)
    }

    /// A frame like `id`, with a change.
    pub fn derived(&mut self, id: FrameId, change: impl FnOnce(&mut Frame)) -> FrameId {
        let mut frame = self[id].clone();
        change(&mut frame);
        self.intern(frame)
    }

    /// A frame that no span has.
    pub fn invented(&mut self, name: &str, role: Role) -> FrameId {
        self.add(Frame::placeless(name.into(), role))
    }

    fn intern(&mut self, frame: Frame) -> FrameId {
        if !self.is_full() || self.ids.contains_key(&frame) {
            return self.add(frame);
        }
        match frame.role {
            Role::Server => self.invented("(other requests)", frame.role),
            Role::Call(shape) => {
                self.invented("(other calls)", Role::Call(CallShape::opaque(shape.protocol)))
            }
            _ => self.invented("(other spans)", frame.role),
        }
    }

    fn add(&mut self, frame: Frame) -> FrameId {
        *self.ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            FrameId(self.frames.len() as u32 - 1)
        })
    }
}

impl Index<FrameId> for Frames {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }
}
