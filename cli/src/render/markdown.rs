//! Lays a document out as GitHub's Markdown, for a comment on a pull request.

use crate::document::table::Table;
use crate::document::text::{Style, Text};
use crate::document::tree::Tree;
use crate::document::{Block, Document, Entry, Fact};

/// Deeper rows of a tree are numbered instead of indented further.
const MAX_TREE_INDENT: usize = 12;

pub fn render(document: &Document, _width: usize) -> String {
    Vec::from_iter(document.blocks().filter_map(block)).join("\n")
}

/// The lines of one block, or nothing for a picture.
fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Heading(title) => format!("### {}\n", escaped(title)),
        Block::Sentence(text) | Block::LeftOut(text) => escaped(text) + "\n",
        Block::Notices { label, texts, .. } => {
            let notices = texts.iter().map(|text| format!("{label}: {}\n", escaped(text)));
            Vec::from_iter(notices).join("\n")
        }
        Block::Entry(it) => entry(it),
        Block::Breakdown { lead, items } => {
            let item = |(amount, text): &(String, Text)| {
                format!("- {} {}\n", escaped(amount), inline(text, code))
            };
            inline(lead, code) + "\n" + &String::from_iter(items.iter().map(item))
        }
        Block::Table(it) => table(it),
        Block::Tree(it) => tree(it),
        Block::Flamegraph(_) | Block::Charts(_) => return None,
    })
}

fn entry(entry: &Entry) -> String {
    let number = entry.number.map(|number| format!("{number}. ")).unwrap_or_default();
    let share = entry.share.as_ref().map(|(share, _)| escaped(share) + " ").unwrap_or_default();
    let mut markup = format!("#### {number}{share}{}\n", inline(&entry.title, code));
    for Fact { label, text } in &entry.facts {
        let label = label.filter(|it| !it.is_empty()).map(|label| format!("**{label}:** "));
        markup += &format!("- {}{}\n", label.unwrap_or_default(), inline(text, code));
    }
    markup
}

fn table(Table { title, headers, rows }: &Table) -> String {
    let rows =
        rows.iter().map(|(name, cells)| row(code_in_cell(name), cells.iter().map(|it| &it.0)));
    head(title, headers) + &String::from_iter(rows)
}

fn tree(Tree { title, remark, headers, rows }: &Tree) -> String {
    let mut markup = head(&format!("{title}, {remark}"), headers);
    for it in rows {
        let mut indent = "&emsp;".repeat(it.depth.min(MAX_TREE_INDENT));
        if it.depth > MAX_TREE_INDENT {
            indent += &format!("{}: ", it.depth);
        }
        markup += &row(indent + &inline(&it.name, code_in_cell), &it.figures);
    }
    markup
}

/// The first two lines of a table, whose figures are aligned to the right.
fn head(title: &str, headers: &[impl AsRef<str>]) -> String {
    format!("{}|---|{}\n", row(escaped(title), headers), "--:|".repeat(headers.len()))
}

fn row(first_cell: String, figures: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let figures = figures.into_iter().map(|figure| format!(" {} |", escaped(figure.as_ref())));
    format!("| {first_cell} |{}\n", String::from_iter(figures))
}

fn inline(text: &Text, code: fn(&str) -> String) -> String {
    let piece = |(style, text): &(Style, String)| match style {
        Style::Plain | Style::Strong | Style::Rule => escaped(text),
        Style::Name | Style::Code | Style::Quoted | Style::Place => code(text),
    };
    text.0.iter().map(piece).collect()
}

/// Escapes Markdown's syntax. GitHub also makes links of `@name`, `#1` and web addresses, so those
/// are split by a space of no width.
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

/// Makes a code span, whose fence must be longer than any run of backticks in the text.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A bar ends a table's cell even inside a code span, unless it is escaped.
fn code_in_cell(text: &str) -> String {
    code(text).replace('|', "\\|")
}
