//! Collects the stack samples of all samplers for the writer. Each distinct stack, and each address
//! in one, is written once and then referred to by number.

use std::hash::BuildHasher;
use std::sync::Mutex;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use spanscope_format::{Nanos, PlaceId, Record, Stack, StackId, StackSample};

use crate::base::fork::lock;

/// The usual time between two samples of one thread or future.
const INTERVAL: Nanos = Nanos::millis(10);
/// With this many stacks the table is emptied. One that comes again is defined under a new id.
const MAX_STACKS: usize = 50_000;
/// With this many addresses, a sample that has a new one goes without its stack.
const MAX_PLACES: usize = 100_000;
/// While this many records wait for the writer, new samples are dropped.
const MAX_UNWRITTEN: usize = 16_384;

pub(crate) struct Profile {
    /// The time between two samples of one thread or future. `None` if sampling is turned off.
    pub interval: Option<Nanos>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The key is a hash of the stack, which itself would take some fifty times the room.
    stacks: HashMap<u64, StackId>,
    defined_stacks: u32,
    places: HashMap<usize, PlaceId>,
    unwritten: Vec<Record<'static>>,
    unnamed: Vec<(PlaceId, usize)>,
}

impl Profile {
    /// `SPANSCOPE_STACKS` overrules `is_on`. It is `off`, or the number of samples a second.
    pub fn new(is_on: bool) -> Self {
        let setting = std::env::var("SPANSCOPE_STACKS").unwrap_or_default();
        let interval = match setting.parse::<u64>() {
            Ok(rate) => Nanos::millis(1_000).0.checked_div(rate.min(1_000)).map(Nanos),
            Err(_) => (is_on && setting != "off").then_some(INTERVAL),
        };
        Self { interval, state: Mutex::default() }
    }

    /// Adds a sample, and gives it the stack of these addresses, unless there are none. They are
    /// innermost first, and each lies within an instruction: a return address less one.
    pub fn add(&self, sample: StackSample, addresses: Vec<usize>, call: Option<&'static str>) {
        let mut state = lock(&self.state);
        let stack = state.intern(&addresses, call);
        if state.unwritten.len() < MAX_UNWRITTEN {
            state.unwritten.push(Record::StackSample(StackSample { stack, ..sample }));
        }
    }

    /// The id of a stack that a later record will name. The addresses are as for `add`.
    pub fn define(&self, addresses: &[usize]) -> Option<StackId> {
        lock(&self.state).intern(addresses, None)
    }

    /// Moves the new records to `records`, and gives the addresses that need names.
    pub fn collect(&self, records: &mut Vec<Record<'static>>) -> Vec<(PlaceId, usize)> {
        let mut state = lock(&self.state);
        records.append(&mut state.unwritten);
        std::mem::take(&mut state.unnamed)
    }

    /// Forgets everything, for a new capture.
    pub fn clear(&self) {
        *lock(&self.state) = State::default();
    }
}

impl State {
    fn intern(&mut self, addresses: &[usize], call: Option<&'static str>) -> Option<StackId> {
        let key = FixedState::default().hash_one((addresses, call));
        if let Some(id) = self.stacks.get(&key) {
            return Some(*id);
        }
        if addresses.is_empty() || self.unwritten.len() >= MAX_UNWRITTEN {
            return None;
        }
        let places = addresses.iter().map(|address| self.place(*address)).collect::<Option<_>>()?;
        let id = StackId(self.defined_stacks);
        self.defined_stacks = self.defined_stacks.checked_add(1)?;
        if self.stacks.len() >= MAX_STACKS {
            self.stacks.clear();
        }
        self.stacks.insert(key, id);
        self.unwritten.push(Record::Stack(Stack { id, places, system_call: call.map(Into::into) }));
        Some(id)
    }

    fn place(&mut self, address: usize) -> Option<PlaceId> {
        if self.places.len() < MAX_PLACES && !self.places.contains_key(&address) {
            let id = PlaceId(self.places.len() as u32);
            self.places.insert(address, id);
            self.unnamed.push((id, address));
        }
        self.places.get(&address).copied()
    }
}

#[cfg(test)]
#[test]
fn the_tables_are_bounded_and_no_id_is_given_twice() {
    let mut state = State::default();
    let defined = (0..).map_while(|address| state.intern(&[address], None)).count();
    assert_eq!(defined, MAX_UNWRITTEN);
    for address in MAX_UNWRITTEN..MAX_PLACES {
        state.unwritten.clear();
        assert_eq!(state.intern(&[address], None), Some(StackId(address as u32)));
    }
    assert!(state.stacks.len() <= MAX_STACKS);
    assert_eq!(state.intern(&[MAX_PLACES], None), None);
    assert_eq!(state.intern(&[0], None), Some(StackId(MAX_PLACES as u32)));
}
