//! The capture file: choosing its name, and writing to it without ever overwriting a file or
//! disturbing the host's descriptors.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use spanscope_format::file_header;

use crate::base::identity::MAX_SERVICE_BYTES;
use crate::base::signals::write_quietly;
use crate::base::warn;

/// Room for the chunk that says why a capture ends.
const LAST_CHUNK_BYTES: u64 = 160 + MAX_SERVICE_BYTES as u64;

/// Where the user asked to record.
pub(crate) struct Target {
    pub path: PathBuf,
    /// The path as an absolute one, since a daemon changes its working directory.
    absolute: PathBuf,
    max_bytes: u64,
}

impl Target {
    pub fn new(path: PathBuf, max_bytes: u64) -> Self {
        Self { absolute: absolute(&path), path, max_bytes }
    }

    /// Makes a new file at the path, or in it if it is a folder. Nothing is ever overwritten.
    pub fn create(&self) -> io::Result<Output> {
        let (path, file) = match self.path.metadata() {
            Ok(found) if found.is_dir() => create_unused(&self.path.join(own_file_name()))?,
            Ok(found) if !found.is_file() => return Ok(self.output(self.path.clone())),
            _ => {
                let (unused, file) = create_unused(&self.path)?;
                if unused != self.path {
                    let (path, unused) = (self.path.display(), unused.display());
                    warn(format_args!("{path} exists, so this run is recorded to {unused}"));
                }
                (unused, file)
            }
        };
        self.output(path).begin(file)
    }

    /// Makes a forked process's file, in the folder or beside its parent's file.
    pub fn create_for_child(&self) -> io::Result<Output> {
        let wanted = match self.absolute.metadata() {
            Ok(found) if found.is_dir() => self.absolute.join(own_file_name()),
            Ok(found) if !found.is_file() => {
                return Err(io::Error::other("a pipe or device takes one process only"));
            }
            _ => numbered(&self.absolute, std::process::id()),
        };
        let (path, file) = create_unused(&wanted)?;
        let output = self.output(path).begin(file)?;
        if !output.path.starts_with(&self.absolute) {
            warn(format_args!("a forked process is recorded to {}", output.path.display()));
        }
        Ok(output)
    }

    fn output(&self, path: PathBuf) -> Output {
        Output {
            absolute: absolute(&path),
            path,
            file: None,
            written: 0,
            max_bytes: self.max_bytes,
        }
    }
}

/// A capture that is being written.
pub(crate) struct Output {
    pub path: PathBuf,
    absolute: PathBuf,
    /// A pipe or device is opened by the first write, since opening it may block.
    file: Option<OpenFile>,
    written: u64,
    max_bytes: u64,
}

impl Output {
    /// Writes the header at once, so that the file opens however soon the process is killed.
    fn begin(mut self, file: File) -> io::Result<Self> {
        self.file = Some(OpenFile::new(file)?);
        self.write(&[])?;
        Ok(self)
    }

    /// Whether a chunk fits under both the user's limit and the system's.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        let allowed = self.file.as_ref().and_then(OpenFile::size_limit).unwrap_or(u64::MAX);
        self.written + bytes as u64 <= self.max_bytes.min(allowed.saturating_sub(LAST_CHUNK_BYTES))
    }

    pub fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        // If the host has closed the descriptor, its number may now be one of the host's own files.
        // So it is forgotten and not closed, and the capture is opened again.
        std::mem::forget(self.file.take_if(|open| open.is_lost()));
        let open = match &mut self.file {
            Some(open) => open,
            None => {
                let file = File::options().append(true).open(&self.absolute)?;
                self.file.insert(OpenFile::new(file)?)
            }
        };
        if self.written == 0 {
            let header = file_header();
            write_quietly(&open.file, &header)?;
            self.written = header.len() as u64;
        }
        self.written += chunk.len() as u64;
        write_quietly(&open.file, chunk)
    }
}

struct OpenFile {
    file: File,
    /// The file's metadata when it was opened, to recognise it by.
    #[cfg(unix)]
    metadata: std::fs::Metadata,
}

#[cfg(unix)]
impl OpenFile {
    fn new(file: File) -> io::Result<Self> {
        // The lock lasts until this process and its forks have all gone. From it, `spanscope run`
        // tells that the program has left a daemon behind.
        let _ = file.try_lock_shared();
        Ok(Self { metadata: file.metadata()?, file })
    }

    /// Whether the descriptor no longer refers to the capture. A daemon closes every descriptor,
    /// and then opens files of its own under the same numbers.
    fn is_lost(&self) -> bool {
        use std::os::unix::fs::MetadataExt;

        let identity = |metadata: &std::fs::Metadata| (metadata.dev(), metadata.ino());
        !self.file.metadata().is_ok_and(|now| identity(&now) == identity(&self.metadata))
    }

    /// The limit of `ulimit -f`, which holds for regular files.
    #[allow(unsafe_code)]
    #[allow(clippy::useless_conversion, reason = "the limit's type differs between systems")]
    fn size_limit(&self) -> Option<u64> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to a value that lives through the call.
        let is_known = unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } == 0;
        let applies = is_known && limit.rlim_cur != libc::RLIM_INFINITY && self.metadata.is_file();
        u64::try_from(limit.rlim_cur).ok().filter(|_| applies)
    }
}

#[cfg(not(unix))]
impl OpenFile {
    fn new(file: File) -> io::Result<Self> {
        Ok(Self { file })
    }

    fn is_lost(&self) -> bool {
        false
    }

    fn size_limit(&self) -> Option<u64> {
        None
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

fn own_file_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let name = program.file_stem().unwrap_or("capture".as_ref()).to_string_lossy();
    format!("{name}-{}.spanscope", std::process::id())
}

/// Creates `name.ext`, or else the first of `name-2.ext`, `name-3.ext`, … that is free.
fn create_unused(wanted: &Path) -> io::Result<(PathBuf, File)> {
    let mut path = wanted.to_owned();
    for number in 2..100_000 {
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((path, created?)),
        }
        path = numbered(wanted, number);
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// Makes `name-7.ext` of `name.ext`.
fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}
