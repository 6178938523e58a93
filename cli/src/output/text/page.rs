//! Lays out paragraphs and tables within a width.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use spanscope_analyzer::text::count;
use textwrap::core::display_width;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const CODE: Style = AnsiColor::Cyan.on_default();
pub const FINDING: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// A longer name loses its middle: a statement is known by its start and by its conditions.
const MAX_NAME_CHARS: usize = 220;
const GAP: usize = 2;

pub struct Page {
    text: String,
    pub width: usize,
    /// How many items a list may show.
    pub top: usize,
}

/// A name, and figures that are set flush right.
pub type Row<const N: usize> = (String, [String; N]);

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

    pub fn heading(&mut self, title: &str) {
        self.line(&format!("\n{BOLD}{title}{BOLD:#}"));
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

    /// A name that does not fit beside its figures goes above them.
    pub fn table<const N: usize>(&mut self, title: &str, headers: [&str; N], rows: Vec<Row<N>>) {
        let shown = &rows[..rows.len().min(self.top)];
        if shown.is_empty() {
            return;
        }
        let widths: [usize; N] = std::array::from_fn(|column| {
            let cells = shown.iter().map(|(_, cells)| display_width(&cells[column]));
            GAP + cells.fold(headers[column].len(), usize::max)
        });
        let room = self.width.saturating_sub(widths.iter().sum());
        let row = |page: &mut Self, name: &str, cells: [&str; N], style: Style| {
            let fits = display_width(name) <= room;
            if !fits {
                page.paragraph("", &shortened(name));
            }
            let name = if fits { name } else { "" };
            let figures: String =
                cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
            let padding = " ".repeat(room - display_width(name));
            page.line(&format!("{name}{padding}{style}{figures}{style:#}"));
        };
        self.line("");
        row(self, &format!("{BOLD}{title}{BOLD:#}"), headers, DIM);
        for (name, cells) in shown {
            row(self, name, cells.each_ref().map(String::as_str), Style::new());
        }
        self.rest(rows.len());
    }
}

pub fn shortened(name: &str) -> Cow<'_, str> {
    let at_char = |number| name.char_indices().nth(number).map_or(name.len(), |(at, _)| at);
    match name.chars().count() {
        ..=MAX_NAME_CHARS => name.into(),
        chars => {
            let (head, tail) = (at_char(MAX_NAME_CHARS / 2), at_char(chars - MAX_NAME_CHARS / 2));
            format!("{} … {}", &name[..head], &name[tail..]).into()
        }
    }
}
