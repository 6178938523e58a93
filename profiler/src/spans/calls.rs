//! Records calls and waits that were timed without a span. Adapters report each one as it ends.

use spanscope_format::{Field, Nanos};

use super::admission::{Admission, Newcomer};
use super::placement::{self, Nearest};
use super::recorder::Recorder;
use crate::base::thread;
use crate::transport::batch::{CallSource, Outcome, Owner, TimedCall};
use crate::transport::buffer::Wake;
use crate::transport::texts::FieldTexts;

/// A call or wait that has just ended.
pub(crate) struct EndedCall<'a> {
    pub end: Nanos,
    pub duration: Nanos,
    pub source: CallSource,
    pub outcome: Outcome,
    /// Its statement and other fields, not yet redacted.
    pub texts: &'a FieldTexts,
    /// The span that it was made in.
    pub nearest: Nearest,
    /// Whether to look for the function that made it on this thread's stack.
    pub seeks_caller: bool,
}

pub(crate) fn record(recorder: &Recorder, call: EndedCall<'_>) {
    let EndedCall { end, duration, source, outcome, texts, nearest, seeks_caller } = call;
    let runner = thread::runner();
    let place = placement::place(recorder, Newcomer::Call, runner, end, nearest);
    let (parent, start) = (place.parent, end - duration);
    let call = TimedCall { parent, runner, start, duration: end - start, source, outcome };
    recorder.wake(match place.admission {
        // A wait means nothing without the span that waited.
        Admission::Recorded if source == CallSource::Wait && parent.is_none() => Wake::InItsTime,
        Admission::Recorded => {
            let stack = seeks_caller.then(|| place.sample_caller(recorder, texts, end)).flatten();
            recorder.buffers.push_fields(Owner::Call(call), stack, texts)
        }
        left_out => recorder.count_left_out(left_out),
    });
}

/// Records a wait that has just ended. `kind` is [`Field::Pool`] or [`Field::Scheduling`].
pub(crate) fn record_wait(
    recorder: &Recorder,
    kind: Field,
    name: &str,
    duration: Nanos,
    nearest: Nearest,
) {
    let mut texts = FieldTexts::default();
    texts.push(kind, name);
    let wait = EndedCall {
        end: recorder.now(),
        duration,
        source: CallSource::Wait,
        outcome: Outcome::default(),
        texts: &texts,
        nearest,
        seeks_caller: false,
    };
    record(recorder, wait);
}
