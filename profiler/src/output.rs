//! The capture file.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use spanscope_format::file_header;

use crate::warn;

pub(crate) struct Output {
    pub path: PathBuf,
    /// A pipe or device is opened by the first write, since opening it may block.
    file: Option<File>,
    written: u64,
    max_bytes: u64,
}

impl Output {
    /// Makes a new file at `path`, or in it if it is a folder. Nothing is ever overwritten.
    pub fn create(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let (path, file) = match path.metadata() {
            Ok(found) if found.is_dir() => create_unused(&path.join(own_file_name()))?,
            Ok(found) if !found.is_file() => (path.to_owned(), None),
            _ => {
                let (unused, file) = create_unused(path)?;
                if unused != path {
                    let (path, unused) = (path.display(), unused.display());
                    warn(format_args!("{path} exists, so this run is recorded to {unused}"));
                }
                (unused, file)
            }
        };
        let mut output = Self { path, file, written: 0, max_bytes };
        // With its header, the file opens however soon the process is killed.
        if output.file.is_some() {
            output.write(&[])?;
        }
        Ok(output)
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.written + bytes as u64 <= self.max_bytes
    }

    pub fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(File::options().write(true).open(&self.path)?),
        };
        if self.written == 0 {
            let header = file_header();
            file.write_all(&header)?;
            self.written = header.len() as u64;
        }
        self.written += chunk.len() as u64;
        file.write_all(chunk)
    }
}

fn own_file_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let name = program.file_stem().unwrap_or("capture".as_ref()).to_string_lossy();
    format!("{name}-{}.spanscope", std::process::id())
}

/// Creates `name.ext`, or else the first of `name-2.ext`, `name-3.ext`, … that is free.
fn create_unused(wanted: &Path) -> io::Result<(PathBuf, Option<File>)> {
    let mut path = wanted.to_owned();
    for number in 2..100_000 {
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((path, Some(created?))),
        }
        let mut name = wanted.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{number}"));
        path = wanted
            .with_file_name(name)
            .with_added_extension(wanted.extension().unwrap_or_default());
    }
    Err(ErrorKind::AlreadyExists.into())
}
