//! Stands in for the thread sampler on systems that it does not support.

use std::sync::Arc;

use spanscope_format::{Record, SpanId};

use crate::base::clock::Clock;
use crate::samplers::profile::Profile;

pub(crate) struct ThreadSampler;

impl ThreadSampler {
    pub fn start<T>(_: Arc<T>, _: fn(&T) -> (&Profile, &Clock)) -> Self {
        Self
    }

    pub fn collect(&mut self, _: &mut Vec<Record<'static>>, _is_last: bool) {}
}

#[inline(always)]
pub(crate) fn publish_span(_: Option<SpanId>) {}

/// # Safety
///
/// None is needed here. The signature is that of Linux.
#[allow(unsafe_code)]
pub(crate) unsafe fn note_fork() {}
