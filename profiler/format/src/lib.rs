//! What the spanscope recorder and analyzer must agree on: the records of a capture, the chunks
//! that hold them, and how a span's fields become a label with no user values in it.
//!
//! `docs/capture-format.md` describes the bytes.

mod args;
mod chunk;
mod field;
mod imported;
mod label;
mod record;
mod redact;
mod source;
mod span;
mod time;

pub use args::{ArgHash, ArgHasher, Args};
pub use chunk::{Chunk, ChunkReader, ChunkWriter, MAGIC, ReadError, VERSION, file_header};
pub use field::Field;
pub use imported::{Imported, ImportedSite, ImportedSpan};
pub use label::{Details, Label, Part, Protocol, SpanKind};
pub use record::{
    Call, Caller, Ending, GaugeSample, LONG_LIVED, LabelIndex, Notice, ProcessSample, Progress,
    Record, RuntimeSample, Site, SiteId, SpanFields, StackId,
};
pub use redact::{
    Backend, Clues, FixedWord, Lexicon, Literals, MAX_TEXT_BYTES, Redactor, Status, is_common_word,
    replace_veils,
};
pub use source::is_own_code;
pub use span::{Driver, SpanDecoder, SpanEncoder, SpanFlags, SpanId, SpanRecord};
pub use time::Nanos;
