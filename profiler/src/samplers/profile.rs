//! Collects the stack samples of all samplers for the writer. Each distinct stack, and each address
//! in one, is written once and then referred to by number.

use std::sync::Mutex;

use foldhash::HashMap;
use spanscope_format::{Nanos, PlaceId, Record, Stack, StackId, StackSample};

use crate::base::fork::lock;

/// The usual time between two samples of one thread or future.
const INTERVAL: Nanos = Nanos::millis(10);

pub(crate) struct Profile {
    /// The time between two samples of one thread or future. `None` if sampling is turned off.
    pub interval: Option<Nanos>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stacks: HashMap<(Vec<usize>, Option<&'static str>), StackId>,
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
        let stack = (!addresses.is_empty()).then(|| state.intern(addresses, call));
        state.unwritten.push(Record::StackSample(StackSample { stack, ..sample }));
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
    fn intern(&mut self, addresses: Vec<usize>, call: Option<&'static str>) -> StackId {
        let id = StackId(self.stacks.len() as u32);
        *self.stacks.entry((addresses, call)).or_insert_with_key(|(addresses, _)| {
            let place = |address: &usize| {
                let next = PlaceId(self.places.len() as u32);
                *self.places.entry(*address).or_insert_with(|| {
                    self.unnamed.push((next, *address));
                    next
                })
            };
            let (places, system_call) =
                (addresses.iter().map(place).collect(), call.map(Into::into));
            self.unwritten.push(Record::Stack(Stack { id, places, system_call }));
            id
        })
    }
}
