use spanscope_format::Nanos;

use crate::model::{Request, Span};

/// The requests in which something was seen. A job that comes in slices is one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sightings {
    pub count: u64,
    /// The root of the slowest.
    pub slowest: Span,
    last_number: u64,
    /// When each sliced job began. Their slices take turns.
    long_jobs: Vec<Nanos>,
}

impl Sightings {
    /// False if it has just been noted.
    #[inline]
    pub fn note(&mut self, request: &Request) -> bool {
        if std::mem::replace(&mut self.last_number, request.number) == request.number {
            return false;
        }
        let root = &request[Request::ROOT];
        root.replace_if_slower(&mut self.slowest);
        let began = root.start - root.earlier;
        if root.is_whole() {
            self.count += 1;
        } else if !self.long_jobs.contains(&began) {
            self.long_jobs.push(began);
            self.count += 1;
        }
        true
    }
}
