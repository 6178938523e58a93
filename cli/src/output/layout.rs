//! What the formats for people have in common, so that each content is written once.

use std::borrow::Cow;

/// A longer name loses its middle: a statement is known by its start and by its conditions.
const MAX_NAME_CHARS: usize = 220;

/// A page that is written from top to bottom. Every text may hold users' names.
pub trait Layout {
    fn heading(&mut self, title: &str);
    fn sentence(&mut self, text: &str);
    /// Begins an entry, to which the next facts belong.
    fn entry(&mut self, title: &str);
    fn fact(&mut self, fact: &Fact);
    fn table(&mut self, table: &Table);
}

/// One line of an entry.
#[derive(serde::Serialize)]
pub struct Fact {
    /// Empty where it continues the one before. A subject has none.
    pub label: Option<&'static str>,
    pub kind: Kind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Prose,
    /// Prose that has no names of the user's, so its backticks mark code.
    Advice,
    Code,
    /// It is never wrapped, so that an editor can follow it.
    Place,
}

impl Fact {
    pub fn new(label: &'static str, kind: Kind, text: impl Into<String>) -> Self {
        Self { label: Some(label), kind, text: text.into() }
    }

    pub fn subject(name: &str) -> Self {
        Self { label: None, kind: Kind::Code, text: shortened(name).into() }
    }
}

/// Rows of a name and figures.
#[derive(serde::Serialize)]
pub struct Table {
    pub title: String,
    pub headers: Vec<String>,
    pub rows: Vec<(String, Vec<Cell>)>,
}

/// A figure as it is shown, and the value that it is sorted by.
#[derive(serde::Serialize)]
pub struct Cell(pub String, pub f64);

impl Table {
    pub fn new<const N: usize>(
        title: &str,
        headers: [&str; N],
        rows: impl Iterator<Item = (String, [Cell; N])>,
    ) -> Self {
        let rows = rows.map(|(name, cells)| (shortened(&name).into(), cells.into())).collect();
        Self { title: title.to_owned(), headers: headers.map(str::to_owned).into(), rows }
    }
}

impl Cell {
    pub fn of(show: fn(f64) -> String, value: f64) -> Self {
        Self(show(value), value)
    }

    pub fn count(number: u64) -> Self {
        Self(spanscope_analyzer::text::count(number), number as f64)
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self(text.into(), -1.0)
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
