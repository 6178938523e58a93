use std::io::Read;
use std::time::Duration;

use spanscope_format::{ArgHasher, FixedWord, Imported, Nanos};

use crate::aggregate::{Process, Summary, timelines};
use crate::compare::Baseline;
use crate::config::Config;
use crate::input::Copies;
use crate::input::traces::Held;
use crate::model::{Frames, ProcessId, Request, Tree, Unfinished};
use crate::report::{Finding, Input, Report, Silenced, hints};
use crate::rules::Verdict;
use crate::tally::{Tally, TallyThread};
use crate::text::{counted, printable};
use crate::timeline::{Assembler, Orphans, Sink};
use crate::{Error, input};

/// What to report on.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only the endpoint of this name or, if there is none, those whose name contains it.
    pub endpoint: Option<String>,
    /// Only requests that start this long or more after their input does.
    pub from: Option<Duration>,
    /// Only requests that start before this.
    pub to: Option<Duration>,
    /// Take the spans of this name as the requests.
    pub root: Option<String>,
    /// Only this service, and what it calls.
    pub service: Option<String>,
    /// Include findings of low confidence or with a small share.
    pub all_findings: bool,
    /// The processes are known to have been stopped by a signal, so that needs no warning.
    pub were_stopped: bool,
    /// Keep what charts need: an example request for each finding, and figures over time.
    pub charts: bool,
    /// Thresholds, budgets and silenced findings.
    pub config: Config,
}

/// Reads any number of inputs, and merges them into one [`Report`].
pub struct Analysis {
    options: Options,
    hasher: ArgHasher,
    frames: Frames,
    tally: TallyThread,
    processes: Vec<Process>,
    /// The one whose capture is being read.
    process: Option<Process>,
    input: Input,
    /// When the present input starts.
    origin: Nanos,
    held: Held,
    copies: Copies,
    outside_window: u64,
}

impl Analysis {
    /// An analysis of nothing so far.
    pub fn new(options: Options) -> Self {
        let mut frames = Frames::default();
        Self {
            tally: TallyThread::start(Tally::new(options.clone(), &mut frames)),
            options,
            hasher: ArgHasher::default(),
            frames,
            processes: Vec::new(),
            process: None,
            input: Input { complete: true, ..Input::default() },
            origin: Nanos::ZERO,
            held: Held::default(),
            copies: Copies::default(),
            outside_window: 0,
        }
    }

    /// Adds a capture, traces in JSON or folded stacks, plain or compressed. `name` is for messages.
    pub fn read(&mut self, name: &str, mut source: impl Read) -> Result<(), Error> {
        input::read(name, &mut source, self)
            .map_err(|problem| Error::Input { name: printable(name), problem })
    }

    /// Notes something about an input in the report.
    pub fn warn(&mut self, name: &str, warning: String) {
        self.input.warnings.push(format!("{}: {warning}", printable(name)));
    }

    /// The report on all that was read.
    pub fn finish(mut self) -> Result<Report, Error> {
        std::mem::take(&mut self.held).release(self.options.service.clone().as_deref(), &mut self);
        let mut tally = self.tally.finish(&self.frames);
        self.frames.name_lone_tables();
        tally.paths.end_cut_spans();
        let summary = Summary::new(&tally.paths, &self.frames, &self.processes, &self.options)?;
        let Verdict { mut findings, causes, marks } =
            tally.rules.verdict(&summary, self.options.all_findings);
        let reason = |finding: &Finding| {
            self.options.config.reason_to_silence(finding.rule, &finding.endpoint, &finding.subject)
        };
        let silenced = findings.extract_if(.., |finding| reason(finding).is_some());
        let silenced = silenced
            .filter_map(|finding| Some(Silenced { reason: reason(&finding)?.to_owned(), finding }))
            .collect();
        self.input.requests = summary.requests();
        self.input.duration_ms = summary.duration().as_millis();
        if self.input.requests == 0 {
            self.input.warnings.push(self.why_empty());
        }
        self.input.warnings.extend(hints::warnings(&summary));
        self.input.notes.extend(hints::notes(&summary, &findings));
        self.input.notes.extend(hints::sampling(&self.input));
        let tree = summary.tree(&marks);

        Ok(Report {
            schema: 1,
            baseline: Baseline::new(&summary, &tree, causes),
            timelines: if self.options.charts {
                timelines(tally.periods, &summary)
            } else {
                Vec::new()
            },
            findings,
            silenced,
            endpoints: summary.endpoints(),
            statements: summary.statements(),
            frames: summary.frames(),
            queues: self.processes.iter().flat_map(Process::queues).collect(),
            processes: self.processes.iter().filter_map(Process::resources).collect(),
            tree,
            input: self.input,
        })
    }

    fn why_empty(&self) -> String {
        match &self.options.root {
            _ if self.outside_window > 0 => {
                format!("none of the {} starts between --from and --to.", counted(self.outside_window, "request"))
            }
            _ if self.options.service.is_some() && self.input.spans > 0 => "no span is from that --service.".to_owned(),
Some(root) if self.input.spans > 0 => format!("no span is named \"{}\".", printable(root)),
            _ if self.input.spans > 0 => "no request finished.".to_owned(),
            _ => "no span or statement was recorded. Put `#[tracing::instrument]` on the handlers or \
                  jobs, and send some load."
                .to_owned(),
        }
    }

    pub(crate) fn assembler(&self, orphans: Orphans) -> Assembler {
        Assembler::new(orphans, self.options.root.clone())
    }

    pub(crate) fn were_stopped(&self) -> bool {
        self.options.were_stopped
    }

    pub(crate) fn hasher(&self) -> ArgHasher {
        self.hasher.clone()
    }

    pub(crate) fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    pub(crate) fn copies(&mut self) -> &mut Copies {
        &mut self.copies
    }

    pub(crate) fn set_origin(&mut self, origin: Nanos) {
        self.origin = origin;
    }

    pub(crate) fn import(&mut self, name: &str, process: ProcessId, imported: Imported) {
        self.held.add(name, process, imported, &mut self.frames);
    }

    pub(crate) fn import_words(&mut self, words: Vec<FixedWord>) {
        self.held.add_words(words);
    }

    /// Whether a capture's own spans are wanted. Its file is named after its program.
    fn wants_process(&self) -> bool {
        let is_named = |service: &String, process: &Process| {
            process.name.strip_prefix(service).is_some_and(|rest| {
                !rest.starts_with(char::is_numeric)
                    && rest.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
            })
        };
        self.options
            .service
            .as_ref()
            .zip(self.process.as_ref())
            .is_none_or(|(service, process)| is_named(service, process))
    }

    pub(crate) fn begin_process(&mut self, input: &str) -> ProcessId {
        let file = std::path::Path::new(input)
            .file_stem()
            .map_or(input.into(), |stem| stem.to_string_lossy());
        let id = ProcessId::of_capture(self.processes.len());
        self.process = Some(Process::new(id, printable(&file)));
        id
    }

    /// Adds a sample that was taken this long after its capture began.
    pub(crate) fn sampled(&mut self, at: Nanos, add: impl FnOnce(&mut Process)) {
        if self.is_in_window(at)
            && let Some(process) = &mut self.process
        {
            add(process);
        }
    }

    pub(crate) fn end_process(&mut self, unfinished: Unfinished) {
        let is_wanted = self.wants_process();
        if let Some(mut process) = self.process.take() {
            if !is_wanted {
                process = Process::new(process.id, String::new());
            } else {
                process.unfinished = unfinished;
            }
            self.processes.push(process);
        }
    }

    fn is_in_window(&self, since_origin: Nanos) -> bool {
        self.options.from.is_none_or(|from| since_origin >= from.into())
            && self.options.to.is_none_or(|to| since_origin < to.into())
    }
}

impl Sink for Analysis {
    fn frames(&mut self) -> &mut Frames {
        &mut self.frames
    }

    fn accept(&mut self, spans: Tree) {
        let root = &spans.spans[Request::ROOT].0;
        if !self.wants_process() {
            return;
        }
        if !self.is_in_window(root.start - root.earlier - self.origin) {
            self.outside_window += u64::from(!root.goes_on);
            return;
        }
        let likely_delay =
            self.process.as_ref().map_or(Nanos::ZERO, |process| process.likely_delay(root));
        self.tally.add(spans, likely_delay, &self.frames);
    }
}
