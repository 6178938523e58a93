//! Stack samples, which say how the own time of a span was spent.

use spanscope_format::{Activity, Nanos};

use super::Stack;

/// One or more samples with the same stack and activity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampled {
    pub activity: Activity,
    pub stack: Option<Stack>,
    /// The time that they stand for.
    pub weight: Nanos,
    pub count: u32,
}

/// Samples summed by stack and activity, so that memory follows the code and not the run's length.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples(Vec<Sampled>);

impl Samples {
    pub fn add(&mut self, new: Sampled) {
        let key = |it: &Sampled| (it.stack.map(|it| (it.process, it.id.0)), it.activity as u8);
        match self.0.binary_search_by_key(&key(&new), key) {
            Ok(at) => {
                self.0[at].weight += new.weight;
                self.0[at].count = self.0[at].count.saturating_add(new.count);
            }
            Err(at) => self.0.insert(at, new),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Sampled> {
        self.0.iter()
    }
}
