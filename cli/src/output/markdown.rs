//! GitHub's Markdown, for a comment on a pull request.

use spanscope_analyzer::Report;
use spanscope_analyzer::text::count;

use super::content::{self, findings, tables};
use super::layout::{Fact, Kind, Layout, Table};

pub struct Markdown {
    text: String,
    /// How many items a list may show.
    top: usize,
}

impl Markdown {
    pub fn new(top: usize) -> Self {
        Self { text: String::new(), top }
    }

    pub fn into_text(self) -> String {
        self.text.trim_start().to_owned()
    }

    fn block(&mut self, markup: &str) {
        self.text.extend(["\n", markup, "\n"]);
    }

    fn rest(&mut self, total: usize) {
        if total > self.top {
            self.block(&format!("… and {} more", count((total - self.top) as u64)));
        }
    }
}

impl Layout for Markdown {
    fn heading(&mut self, title: &str) {
        self.block(&format!("### {}", escaped(title)));
    }

    fn sentence(&mut self, text: &str) {
        self.block(&escaped(text));
    }

    fn entry(&mut self, title: &str) {
        self.block(&format!("#### {}", escaped(title)));
    }

    fn fact(&mut self, Fact { label, kind, text }: &Fact) {
        let label = label
            .filter(|label| !label.is_empty())
            .map(|label| format!("**{label}:** "))
            .unwrap_or_default();
        let text = match kind {
            Kind::Prose => escaped(text),
            Kind::Advice => text
                .split('`')
                .zip([escaped, code].iter().cycle())
                .map(|(part, show)| show(part))
                .collect(),
            Kind::Code | Kind::Place => code(text),
        };
        self.text += &format!("- {label}{text}\n");
    }

    fn table(&mut self, table: &Table) {
        if table.rows.is_empty() {
            return;
        }
        let mut markup = format!(
            "| {} | {} |\n|---|{}",
            table.title,
            table.headers.join(" | "),
            "--:|".repeat(table.headers.len())
        );
        for (name, cells) in table.rows.iter().take(self.top) {
            let figures: String =
                cells.iter().map(|cell| format!(" {} |", escaped(&cell.0))).collect();
            markup += &format!("\n| {} |{figures}", code(name).replace('|', "\\|"));
        }
        self.block(&markup);
        self.rest(table.rows.len());
    }
}

/// GitHub also makes links of `@name`, `#1` and addresses, unless something invisible splits them.
fn escaped(text: &str) -> String {
    let mut markup = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|&~#$!".contains(character) {
            markup.push('\\');
        }
        markup.push(character);
        if matches!(character, '@' | '#') {
            markup.push('\u{200b}');
        }
    }
    markup.replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.")
}

/// Its fence is longer than any run of backticks in it.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

pub fn render(report: &Report, top: usize) -> String {
    let mut page = Markdown::new(top);
    content::overview(report).iter().for_each(|overview| page.sentence(overview));
    report.input.warnings.iter().for_each(|warning| page.sentence(&format!("Warning: {warning}")));
    report.input.notes.iter().for_each(|note| page.sentence(&format!("Note: {note}")));
    for section in findings::sections(report) {
        page.heading(&section.title);
        if section.findings.is_empty() {
            page.sentence(findings::NOTHING);
        }
        for finding in section.findings.iter().take(top) {
            page.entry(&findings::title(finding));
            findings::facts(finding).iter().for_each(|fact| page.fact(fact));
        }
        page.rest(section.findings.len());
        section.silenced.iter().for_each(|line| page.sentence(&format!("Silenced: {line}")));
    }
    for group in content::groups(report) {
        page.table(&tables::endpoints(report, group));
        page.table(&tables::statements(report, group));
    }
    page.into_text()
}
