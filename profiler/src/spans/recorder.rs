//! The state of one recording, which the host's threads and the writer share.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use spanscope_format::{ArgHasher, Nanos};
use tracing::Dispatch;
use tracing::dispatcher::WeakDispatch;

use super::admission::Admission;
use super::fields::FieldPolicy;
use super::selection::Selection;
use super::sites::{Site, Sites, Source};
use super::table::SpanTable;
use crate::base::clock::Clock;
use crate::samplers::awaits::Awaits;
use crate::samplers::profile::Profile;
use crate::samplers::runtimes::Runtimes;
use crate::samplers::stacks::Stacks;
use crate::transport::buffer::{Buffers, Wake};
use crate::transport::control::Control;

/// What a recorder is made from.
pub(crate) struct Settings {
    pub path: PathBuf,
    pub service: String,
    pub selection: Selection,
    pub fields: FieldPolicy,
    pub sample: f64,
    pub samples_stacks: bool,
    pub max_buffer_bytes: usize,
    pub hooks: Hooks,
}

/// What the recorder needs of the modules that are built on it. Both are seldom called.
pub(crate) struct Hooks {
    /// Whether this thread is one on which a driver runs commands for its callers.
    pub is_driver_thread: fn() -> bool,
    /// Begins the recording of a forked child.
    pub begin_in_child: fn(&Recorder),
}

pub(crate) struct Recorder {
    /// The file that the recording began in.
    pub path: PathBuf,
    pub service: String,
    pub selection: Selection,
    pub control: Control,
    pub buffers: Buffers,
    pub runtimes: Runtimes,
    pub awaits: Awaits,
    pub stacks: Stacks,
    pub profile: Profile,
    pub hasher: ArgHasher,
    pub open: SpanTable,
    pub sites: Sites,
    /// The chance with which a request is recorded.
    pub sample: f64,
    pub clock: Clock,
    pub hooks: Hooks,
    dispatch: OnceLock<WeakDispatch>,
}

impl Recorder {
    pub fn new(settings: Settings) -> Self {
        Self {
            clock: Clock::start(),
            path: settings.path,
            service: settings.service,
            selection: settings.selection,
            control: Control::default(),
            buffers: Buffers::new(settings.max_buffer_bytes),
            runtimes: Runtimes::default(),
            awaits: Awaits::new(),
            stacks: Stacks::new(),
            profile: Profile::new(settings.samples_stacks),
            hasher: ArgHasher::default(),
            open: SpanTable::new(),
            sites: Sites::new(settings.fields),
            sample: settings.sample,
            hooks: settings.hooks,
            dispatch: OnceLock::new(),
        }
    }

    /// Whether a new span or call is to be recorded. In a forked child, the first to ask begins the
    /// child's recording, so the caller must hold none of the recorder's locks.
    #[inline]
    pub fn accepts_work(&self) -> bool {
        self.control.is_recording() || self.control.is_inherited() && self.begin_in_child()
    }

    #[cold]
    fn begin_in_child(&self) -> bool {
        (self.hooks.begin_in_child)(self);
        self.control.is_recording()
    }

    #[inline(always)]
    pub fn now(&self) -> Nanos {
        self.clock.now()
    }

    /// Uses the recorder of this thread's subscriber, if it has one.
    pub fn with_current<T>(mut action: impl FnMut(&Self) -> T) -> Option<T> {
        tracing::dispatcher::get_default(|dispatch| {
            dispatch.downcast_ref::<Arc<Self>>().map(|recorder| action(recorder))
        })
    }

    #[inline]
    pub fn site(&self, source: Source) -> &Site {
        self.sites.get(source, &self.selection)
    }

    /// Remembers the subscriber that the layer has become a part of.
    pub fn attach(&self, dispatch: &Dispatch) {
        self.dispatch.get_or_init(|| dispatch.downgrade());
    }

    /// The subscriber that the layer is a part of.
    pub fn dispatch(&self) -> Option<Dispatch> {
        self.dispatch.get()?.upgrade()
    }

    /// Counts a span or call that is not recorded, so that the report can say how many are missing.
    pub fn count_left_out(&self, admission: Admission) -> Wake {
        match admission {
            Admission::Dropped => self.buffers.count_dropped(),
            Admission::SampledOut => self.buffers.count_sampled_out(),
            Admission::Recorded => Wake::InItsTime,
        }
    }

    /// Wakes the writer, if a buffer has asked for that.
    #[inline]
    pub fn wake(&self, wake: Wake) {
        if wake == Wake::Now {
            self.control.wake_writer();
        }
    }
}
