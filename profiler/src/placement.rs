//! Finds the parent of a new span or call, and whether it is recorded.

use spanscope_format::{Driver, Nanos, SiteId, SpanId};
use tracing::span::Id;

use crate::admission::{self, Admission, Newcomer, Parent};
use crate::open_span::OpenSpan;
use crate::recorder::Recorder;

/// The ways to find the span that something happened in.
pub(crate) struct Lineage<F> {
    /// Quick to get, but it may be a span that only another layer wanted.
    pub nearest: Option<Id>,
    pub nearest_wanted: F,
}

/// Where a new span or call stands.
pub(crate) struct Place {
    pub parent: Option<SpanId>,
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

impl Recorder {
    #[inline(always)]
    pub fn place(
        &self,
        newcomer: Newcomer,
        creator: Driver,
        now: Nanos,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
    ) -> Place {
        let pressure = self.buffers.pressure();
        let admit = |parent| admission::admit(newcomer, parent, pressure, self.sample);
        let serves = newcomer == Newcomer::ServerSpan;
        let under_parent = self.update_parent(lineage, |parent| {
            let (in_request, age) = (parent.in_request, now - parent.created);
            let admission = admit(Some(Parent { admission: parent.admission, in_request, age }));
            parent.stays.note_child(creator);
            if admission != Admission::Recorded {
                parent.mark_gaps();
            }
            parent.children = parent.children.saturating_add(1);
            let is_orphan = admission == Admission::Recorded && parent.admission != admission;
            Place {
                parent: (!is_orphan).then_some(parent.id),
                admission,
                in_request: in_request || serves,
                inner_site: (!parent.serves).then_some(parent.site),
                is_in_own_code: !parent.serves && parent.is_own_code,
                request_shape: parent.request_shape,
                is_late: parent.children > 4,
            }
        });
        under_parent.unwrap_or_else(|| {
            // A wanted ancestor that is not in the table found no room there.
            let is_root =
                lineage.nearest.is_none() || serves || (lineage.nearest_wanted)().is_none();
            Place {
                parent: None,
                admission: if is_root { admit(None) } else { Admission::Dropped },
                in_request: serves || !is_root,
                inner_site: None,
                is_in_own_code: false,
                request_shape: 0,
                is_late: false,
            }
        })
    }

    #[inline(always)]
    pub fn update_parent<T>(
        &self,
        lineage: &Lineage<impl Fn() -> Option<Id>>,
        change: impl Fn(&mut OpenSpan) -> T,
    ) -> Option<T> {
        // With one place that calls it, `change` is inlined.
        let (mut id, mut is_last_try) = (lineage.nearest.clone()?, false);
        loop {
            match self.open.update(&id, &change) {
                None if !is_last_try => (id, is_last_try) = ((lineage.nearest_wanted)()?, true),
                found => return found,
            }
        }
    }
}
