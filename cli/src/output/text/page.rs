//! Lays out paragraphs and tables within a width.

use anstyle::{AnsiColor, Style};
use spanscope_analyzer::text::count;
use textwrap::core::display_width;

use crate::output::layout::{Fact, Kind, Layout, Table};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const CODE: Style = AnsiColor::Cyan.on_default();
pub const FINDING: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

const INDENT: &str = "    ";
const GAP: usize = 2;

pub struct Page {
    text: String,
    pub width: usize,
    /// How many items a list may show.
    pub top: usize,
}

impl Page {
    pub fn new(width: usize, top: usize) -> Self {
        Self { text: String::new(), width, top }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    /// Text after a label, with later lines indented as far.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        let indent = " ".repeat(display_width(label));
        let options =
            textwrap::Options::new(self.width).word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.line(&textwrap::fill(text, options.initial_indent(label).subsequent_indent(&indent)));
    }

    /// Says how much of a list was left out.
    pub fn rest(&mut self, total: usize) {
        if total > self.top {
            let more = count((total - self.top) as u64);
            self.line(&format!("{DIM}… and {more} more; --top {total} shows all{DIM:#}"));
        }
    }
}

impl Layout for Page {
    fn heading(&mut self, title: &str) {
        self.line(&format!("\n{BOLD}{}{BOLD:#}", title.to_uppercase()));
    }

    fn sentence(&mut self, text: &str) {
        self.paragraph("", text);
    }

    fn entry(&mut self, title: &str) {
        self.line("");
        self.paragraph("", &format!("{BOLD}{title}{BOLD:#}"));
    }

    fn fact(&mut self, Fact { label, kind, text }: &Fact) {
        let label =
            label.map_or(INDENT.to_owned(), |label| format!("{INDENT}{DIM}{label:<11}{DIM:#}"));
        match kind {
            Kind::Prose | Kind::Advice => self.paragraph(&label, text),
            Kind::Code => self.paragraph(&label, &format!("{CODE}{text}{CODE:#}")),
            Kind::Place => self.line(&format!("{label}{text}")),
        }
    }

    /// A name that does not fit beside its figures goes above them.
    fn table(&mut self, Table { title, headers, rows }: &Table) {
        let shown = &rows[..rows.len().min(self.top)];
        if shown.is_empty() {
            return;
        }
        let widths = Vec::from_iter(headers.iter().enumerate().map(|(column, header)| {
            GAP + shown
                .iter()
                .map(|(_, cells)| display_width(&cells[column].0))
                .fold(header.len(), usize::max)
        }));
        let room = self.width.saturating_sub(widths.iter().sum());
        let row = |page: &mut Self, name: &str, cells: Vec<&String>, style: Style| {
            let fits = display_width(name) <= room;
            if !fits {
                page.paragraph("", name);
            }
            let name = if fits { name } else { "" };
            let figures: String =
                cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
            let padding = " ".repeat(room - display_width(name));
            page.line(&format!("{name}{padding}{style}{figures}{style:#}"));
        };
        self.line("");
        row(
            self,
            &format!("{BOLD}{}{BOLD:#}", title.to_uppercase()),
            headers.iter().collect(),
            DIM,
        );
        for (name, cells) in shown {
            row(self, name, cells.iter().map(|cell| &cell.0).collect(), Style::new());
        }
        self.rest(rows.len());
    }
}
