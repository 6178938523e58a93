//! From the command line's files, folders and `-` to a report.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use spanscope_analyzer::compare::Baseline;
use spanscope_analyzer::text::{counted, printable};
use spanscope_analyzer::{Analysis, Error, InputProblem, Options, Report};

const STANDARD_INPUT: &str = "-";
/// What is taken from a folder.
const EXTENSIONS: [&str; 7] = ["spanscope", "json", "jsonl", "ndjson", "folded", "gz", "zst"];
/// Anything smaller is read before a progress bar could be.
const LONG_INPUT_BYTES: u64 = 8 << 20;

/// Which requests to look at.
#[derive(clap::Args, Default)]
pub struct Selection {
    /// Only the endpoint of this name, or else those whose name contains it
    #[arg(long, value_name = "NAME")]
    endpoint: Option<String>,
    /// Leave out requests that start before this, such as 10s of warm-up
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Leave out requests that start after this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// Take the spans of this name as the requests
    #[arg(long, value_name = "NAME")]
    root: Option<String>,
    /// Only this service, and what it calls
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// In a report, include findings of low confidence or with a small share
    #[arg(long)]
    all: bool,
    /// Thresholds, budgets and silenced findings [default: the nearest spanscope.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// `90s`, `1m 30s`, `500ms`, or a number of seconds.
fn parse_time(text: &str) -> Result<Duration> {
    Ok(match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}

impl Selection {
    pub fn options(&self) -> Result<Options> {
        ensure!(
            self.from.zip(self.to).is_none_or(|(from, to)| from < to),
            "--from must be before --to"
        );
        Ok(Options {
            endpoint: self.endpoint.clone(),
            from: self.from,
            to: self.to,
            root: self.root.clone(),
            service: self.service.clone(),
            all_findings: self.all,
            were_stopped: false,
            charts: false,
            config: crate::config::load(self.config.as_deref())?,
        })
    }
}

/// The files to read.
pub struct Inputs {
    files: Vec<PathBuf>,
    /// Found in a folder, from processes that ended before their first write.
    empty: Vec<PathBuf>,
}

impl Inputs {
    /// Lists folders. A file that is named twice is read once.
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        let (mut files, mut empty) = (Vec::new(), Vec::new());
        for path in paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let listed = list(path).with_context(|| path.display().to_string())?;
            let (some, none): (Vec<_>, Vec<_>) =
                listed.into_iter().partition(|file| size(file) > 0);
            if some.is_empty() {
                bail!(
                    "{}: the folder holds no capture or trace, by its files' extensions",
                    path.display()
                );
            }
            files.extend(some);
            empty.extend(none);
        }
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(identity(file)));
        Ok(Self { files, empty })
    }

    pub fn includes(&self, path: &Path) -> bool {
        self.files.iter().any(|file| identity(file) == identity(path))
    }

    /// What to call them.
    pub fn title(&self) -> String {
        let name = printable(&self.files[0].file_name().unwrap_or_default().to_string_lossy());
        match self.files.len() - 1 {
            0 => name,
            others => format!("{name} and {}", counted(others as u64, "other input")),
        }
    }

    /// From a run, whose warnings are told, or from a JSON report that was saved.
    pub fn baseline(&self, options: Options) -> Result<Baseline> {
        let narrows = options.endpoint.is_some()
            || options.service.is_some()
            || options.from.or(options.to).is_some();
        let config = options.config.clone();
        let error = match self.analyze(options) {
            Ok(report) => {
                report.input.warnings.iter().for_each(crate::tell);
                return Ok(report.baseline.silenced(&config));
            }
            Err(error) => error,
        };
        match (&self.files[..], error.downcast_ref()) {
            ([file], Some(Error::Input { problem: InputProblem::SavedReport, .. }))
                if file.is_file() =>
            {
                if narrows {
                    crate::tell(format_args!(
                        "{}: a saved report is used whole, as it was saved",
                        file.display()
                    ));
                }
                let saved = Baseline::from_report(&std::fs::read(file)?);
                Ok(saved.with_context(|| file.display().to_string())?.silenced(&config))
            }
            _ => Err(error),
        }
    }

    pub fn analyze(&self, options: Options) -> Result<Report> {
        let mut analysis = Analysis::new(options);
        let progress = progress_bar(self.files.iter().map(|file| size(file)).sum())?;
        for path in &self.files {
            let name = path.display().to_string();
            if name == STANDARD_INPUT {
                ensure!(!io::stdin().is_terminal(), "-: nothing is piped to standard input");
                analysis.read("standard input", io::stdin().lock())?;
            } else {
                let file = File::open(path).with_context(|| name.clone())?;
                analysis.read(&name, progress.wrap_read(file))?;
            }
        }
        for path in &self.empty {
            analysis.warn(&path.display().to_string(), "it is empty, and was left out.".to_owned());
        }
        Ok(analysis.finish()?)
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let has = |wanted| file.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        // macOS leaves a `._name` beside each file that it copies.
        let is_hidden =
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        EXTENSIONS.into_iter().any(has) && file.is_file() && !is_hidden
    });
    files.sort();
    Ok(files)
}

fn size(file: &Path) -> u64 {
    file.metadata().map_or(0, |found| found.len())
}

fn identity(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.to_owned())
}

/// It draws only on a terminal, and clears itself when dropped.
fn progress_bar(bytes: u64) -> Result<ProgressBar> {
    if bytes < LONG_INPUT_BYTES {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("reading {wide_bar} {bytes} of {total_bytes}")?;
    Ok(ProgressBar::new(bytes).with_style(style))
}
