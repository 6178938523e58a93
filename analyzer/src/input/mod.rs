//! Importers. Each turns one format into linked spans for the assembler.

mod capture;
mod copies;
mod folded;
pub(crate) mod traces;

use std::io::{BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;
use spanscope_format::MAGIC;

pub(crate) use self::copies::Copies;
use crate::InputProblem;
use crate::analysis::Analysis;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const SNIFF_BYTES: u64 = 64 << 10;

/// Reads an input of any kind, which is recognised by its content.
pub(crate) fn read(
    name: &str,
    source: &mut dyn Read,
    analysis: &mut Analysis,
) -> Result<(), InputProblem> {
    let head = read_head(source)?;
    let mut unpacked: Box<dyn Read> = if head.starts_with(GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(Cursor::new(head).chain(source)))
    } else if head.starts_with(ZSTD_MAGIC) {
        Box::new(zstd::Decoder::new(Cursor::new(head).chain(source))?)
    } else {
        return read_plain(name, head, source, analysis);
    };
    read_plain(name, read_head(&mut unpacked)?, &mut unpacked, analysis)
}

fn read_head(source: &mut dyn Read) -> Result<Vec<u8>, InputProblem> {
    let mut head = Vec::new();
    source.take(SNIFF_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn read_plain(
    name: &str,
    head: Vec<u8>,
    rest: &mut dyn Read,
    analysis: &mut Analysis,
) -> Result<(), InputProblem> {
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
    match text.trim_ascii_start() {
        [] => Err(InputProblem::Empty),
        start if is_folded(start) => folded::read(name, BufReader::new(text.chain(rest)), analysis),
        [b'{' | b'[', ..] => traces::read(name, text.chain(rest), analysis),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(InputProblem::Utf16),
        _ if head.iter().zip(&MAGIC[..10]).all(|(byte, expected)| byte == expected) => {
            capture::read(name, head.as_slice().chain(rest), analysis)
        }
        _ => Err(InputProblem::Foreign),
    }
}

/// A stack may begin with `[unknown]`, but no JSON begins with a line that ends in a count.
fn is_folded(text: &[u8]) -> bool {
    let line = text.split(|byte| *byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
    line.filter(|line| !line.contains("\":")).and_then(folded::parse).is_some()
}
