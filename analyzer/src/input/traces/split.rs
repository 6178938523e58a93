//! Cuts a stream of JSON into units: traces, batches of one resource's spans, or single spans. It
//! reads only the envelopes around them, so memory follows the largest unit and not the file.

use std::io::Read;

use memchr::{memchr_iter, memrchr};

use super::extent::Extent;
use crate::input::InputProblem;

const ENVELOPES: [&[u8]; 6] = [
    b"\"data\"",
    b"\"result\"",
    b"\"trace\"",
    b"\"batches\"",
    b"\"resourceSpans\"",
    b"\"resource_spans\"",
];
const READ_BYTES: usize = 256 << 10;
const BATCH_BYTES: usize = 256 << 10;
const MAX_NESTING: usize = 16;
/// A small compressed file can unpack to a value without end.
const MAX_UNIT_BYTES: usize = 1 << 30;
const TOO_LARGE: &str = "this trace or batch is over 1 GiB; split it";

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub line: usize,
    column: usize,
}

impl Position {
    fn after(self, text: &[u8]) -> Self {
        match memrchr(b'\n', text) {
            Some(last) => Self {
                line: self.line + memchr_iter(b'\n', text).count(),
                column: text.len() - last,
            },
            None => Self { column: self.column + text.len(), ..self },
        }
    }

    fn problem(self, cause: &str) -> InputProblem {
        InputProblem::Json { line: self.line, column: self.column, cause: cause.to_owned() }
    }

    /// An error in the unit that starts here.
    pub fn locate(self, error: &serde_json::Error) -> InputProblem {
        let column = if error.line() > 1 {
            error.column()
        } else {
            self.column + error.column().saturating_sub(1)
        };
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Self { line: self.line + error.line().saturating_sub(1), column }.problem(cause)
    }
}

#[derive(Default)]
pub(super) struct Batch {
    json: Vec<u8>,
    /// Where each unit is in the input, and its length.
    units: Vec<(Position, usize)>,
}

impl Batch {
    pub fn units(&self) -> impl Iterator<Item = (Position, &[u8])> {
        let mut json = self.json.as_slice();
        self.units
            .iter()
            .map(move |&(start, length)| (start, json.split_off(..length).unwrap_or_default()))
    }
}

type Emit<'a> = &'a mut dyn FnMut(Batch) -> Result<(), InputProblem>;

pub(super) struct Splitter<R> {
    source: R,
    buffer: Vec<u8>,
    used: usize,
    position: Position,
    batch: Batch,
    has_ended: bool,
}

impl<R: Read> Splitter<R> {
    pub fn new(source: R) -> Self {
        let position = Position { line: 1, column: 1 };
        Self {
            source,
            buffer: Vec::new(),
            used: 0,
            position,
            batch: Batch::default(),
            has_ended: false,
        }
    }

    /// Gives the place where the last of several documents was cut off, if it was.
    pub fn run(mut self, emit: Emit<'_>) -> Result<Option<Position>, InputProblem> {
        let mut documents = 0;
        let outcome = loop {
            match self.peek().and_then(|next| next.map(|_| self.envelope(0, emit)).transpose()) {
                Ok(Some(())) => documents += 1,
                Ok(None) => break Ok(None),
                Err(InputProblem::Json { .. }) if self.has_ended && documents > 0 => {
                    break Ok(Some(self.position));
                }
                Err(problem) => break Err(problem),
            }
        };
        emit(self.batch).and(outcome)
    }

    fn envelope(&mut self, depth: usize, emit: Emit<'_>) -> Result<(), InputProblem> {
        match self.next()? {
            _ if depth > MAX_NESTING => Err(self.position.problem("lists are nested too deeply")),
            b'[' => self.each(b']', |this| match this.next()? {
                b'{' => {
                    let (start, length) = (this.position, this.measure()?);
                    this.batch.json.extend_from_slice(&this.buffer[this.used..][..length]);
                    this.skip(length);
                    this.end_unit(start, length, emit)
                }
                _ => this.envelope(depth + 1, emit),
            }),
            b'{' => self.object(depth, emit),
            _ if depth == 0 => Err(self.position.problem("expected an object or a list")),
            _ => self.measure().map(|length| self.skip(length)),
        }
    }

    /// Without its envelopes, an object is a unit itself. It keeps its line breaks, for messages.
    fn object(&mut self, depth: usize, emit: Emit<'_>) -> Result<(), InputProblem> {
        let (start, mut rest) = (self.position, b"{".to_vec());
        let mut reached = start;
        self.each(b'}', |this| {
            if this.next()? != b'"' {
                return Err(this.position.problem("expected a key in double quotes"));
            }
            let (line, length) = (this.position.line, this.measure()?);
            let key = this.buffer[this.used..][..length].to_vec();
            this.skip(length);
            if this.next()? != b':' {
                return Err(this.position.problem("expected `:`"));
            }
            this.skip(1);
            if depth == 0 && key == b"\"baseline\"" {
                return Err(InputProblem::SavedReport);
            }
            if ENVELOPES.contains(&key.as_slice()) {
                this.envelope(depth + 1, emit)?;
            } else {
                this.next()?;
                let length = this.measure()?;
                rest.extend((rest.len() > 1).then_some(b','));
                rest.extend(std::iter::repeat_n(b'\n', line - reached.line));
                rest.extend([&key[..], b":", &this.buffer[this.used..][..length]].concat());
                this.skip(length);
            }
            reached = this.position;
            if rest.len() > MAX_UNIT_BYTES { Err(start.problem(TOO_LARGE)) } else { Ok(()) }
        })?;
        rest.push(b'}');
        self.batch.json.extend_from_slice(&rest);
        self.end_unit(start, rest.len(), emit)
    }

    /// Reads a list or an object from its opening bracket on.
    fn each(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), InputProblem>,
    ) -> Result<(), InputProblem> {
        self.skip(1);
        while self.next()? != close {
            item(self)?;
            match self.next()? {
                b',' => self.skip(1),
                next if next == close => {}
                _ => {
                    return Err(self
                        .position
                        .problem(&format!("expected `,` or `{}`", char::from(close))));
                }
            }
        }
        self.skip(1);
        Ok(())
    }

    fn end_unit(
        &mut self,
        start: Position,
        length: usize,
        emit: Emit<'_>,
    ) -> Result<(), InputProblem> {
        self.batch.units.push((start, length));
        if self.batch.json.len() >= BATCH_BYTES {
            emit(std::mem::take(&mut self.batch))
        } else {
            Ok(())
        }
    }

    /// The length of the value that comes next, all of which is then in the buffer.
    fn measure(&mut self) -> Result<usize, InputProblem> {
        let mut extent = Extent::default();
        loop {
            if let Some(length) = extent.find(&self.buffer[self.used..]) {
                return Ok(length);
            }
            if self.buffer.len() - self.used > MAX_UNIT_BYTES {
                return Err(self.position.problem(TOO_LARGE));
            }
            if !self.fill()? {
                // The parser may know an earlier fault, such as a lost quote.
                let rest = &self.buffer[self.used..];
                let fault = serde_json::from_slice::<serde::de::IgnoredAny>(rest)
                    .err()
                    .filter(|error| !error.is_eof());
                self.has_ended = fault.is_none();
                return Err(fault.map_or_else(
                    || self.position.after(rest).problem("it ends in the middle of a value"),
                    |error| self.position.locate(&error),
                ));
            }
        }
    }

    fn next(&mut self) -> Result<u8, InputProblem> {
        let next = self.peek()?;
        self.has_ended = next.is_none();
        next.ok_or_else(|| self.position.problem("it ends in the middle of a value"))
    }

    /// The next byte that is no white space.
    fn peek(&mut self) -> Result<Option<u8>, InputProblem> {
        loop {
            let rest = &self.buffer[self.used..];
            self.skip(rest.len() - rest.trim_ascii_start().len());
            if self.used < self.buffer.len() || !self.fill()? {
                return Ok(self.buffer.get(self.used).copied());
            }
        }
    }

    fn skip(&mut self, length: usize) {
        self.position = self.position.after(&self.buffer[self.used..][..length]);
        self.used += length;
    }

    fn fill(&mut self) -> Result<bool, InputProblem> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        // Doubling would take twice the limit.
        self.buffer.reserve_exact(if self.buffer.capacity() - self.buffer.len() < READ_BYTES {
            READ_BYTES + self.buffer.len() / 8
        } else {
            0
        });
        Ok(self.source.by_ref().take(READ_BYTES as u64).read_to_end(&mut self.buffer)? > 0)
    }
}
