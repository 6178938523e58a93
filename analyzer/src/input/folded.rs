//! Reads folded stacks, `outer;inner nanoseconds`, as one job for each outermost frame.

use std::io::{BufRead, Read};
use std::num::NonZeroU64;

use foldhash::HashMap;
use spanscope_format::Nanos;

use super::copies::{Fingerprint, SEEN_BEFORE};
use crate::InputProblem;
use crate::analysis::Analysis;
use crate::model::{Clocked, ProcessId, Span};
use crate::text::counted;
use crate::timeline::{Linked, Orphans, Sink, State};

const MAX_LINE_BYTES: u64 = 16 << 20;

/// A line's stack and its time.
pub(super) fn parse(line: &str) -> Option<(&str, Nanos)> {
    let (stack, count) = line.trim().rsplit_once(' ')?;
    Some((stack, Nanos(count.parse().ok()?)))
}

pub(super) fn read(
    name: &str,
    mut source: impl BufRead,
    analysis: &mut Analysis,
) -> Result<(), InputProblem> {
    let (mut stacks, mut unreadable) = (HashMap::<String, Nanos>::default(), 0);
    let mut line = String::new();
    while source.by_ref().take(MAX_LINE_BYTES).read_line(&mut line)? > 0 {
        if line.len() as u64 == MAX_LINE_BYTES {
            return Err(InputProblem::LongLine);
        }
        match parse(&line) {
            Some((stack, time)) => match stacks.get_mut(stack) {
                Some(known) => *known += time,
                None => drop(stacks.insert(stack.to_owned(), time)),
            },
            None => unreadable += u64::from(!line.trim().is_empty()),
        }
        line.clear();
    }
    if unreadable > 0 {
        analysis
            .warn(name, format!("{} left out, for lack of a count.", counted(unreadable, "line")));
    }
    let mut stacks: Vec<(Vec<&str>, Nanos)> = stacks
        .iter()
        .map(|(stack, time)| (stack.split(';').map(str::trim).collect(), *time))
        .collect();
    stacks.sort_unstable();
    if !analysis.copies().is_new(Fingerprint::of(&stacks)) {
        analysis.warn(name, SEEN_BEFORE.to_owned());
        return Ok(());
    }

    // Laid end to end in this order, the stacks that share a frame are side by side.
    analysis.set_origin(Nanos::ZERO);
    let (mut spans, mut open, mut now) =
        (Vec::<Linked>::new(), Vec::<(&str, usize)>::new(), Nanos::ZERO);
    let id = |at: usize| NonZeroU64::new(at as u64 + 1);
    for (frames, time) in stacks {
        open.truncate(
            open.iter().zip(&frames).take_while(|((known, _), frame)| known == *frame).count(),
        );
        for frame in &frames[open.len()..] {
            let (name, file, line) = with_place(frame);
            let span = Span {
                frame: analysis.frames().plain(name, None, file, line),
                process: ProcessId::FOLDED,
                start: now,
                clocked: Clocked::Entered,
                ..Span::default()
            };
            spans.push(Linked::new(
                id(spans.len()),
                open.last().and_then(|(_, at)| id(*at)),
                span,
                State::Settled,
            ));
            open.push((frame, spans.len() - 1));
        }
        now += time;
        for (_, at) in &open {
            let span = &mut spans[*at].span;
            (span.end, span.busy) = (now, now - span.start);
        }
    }
    analysis.input().spans += spans.len() as u64;
    let mut assembler = analysis.assembler(Orphans::Roots);
    spans.into_iter().for_each(|span| assembler.push(span));
    assembler.finish(analysis);
    Ok(())
}

/// tracing-flame ends a frame in `:file:line`.
fn with_place(frame: &str) -> (&str, Option<&str>, Option<u32>) {
    let place = frame
        .rsplit_once(':')
        .and_then(|(rest, line)| Some((rest.rsplit_once(':')?, line.parse().ok()?)));
    place.map_or((frame, None, None), |((name, file), line)| (name, Some(file), Some(line)))
}
