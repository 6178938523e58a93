//! A line of text whose pieces are marked with what they are, so that each renderer can choose
//! their look.

use serde::Serialize;

/// A longer name loses its middle: a statement is known by its start and by its conditions.
const MAX_NAME_CHARS: usize = 220;

/// The pieces of a line, in order.
#[derive(Default, Serialize)]
pub struct Text(pub Vec<(Style, String)>);

/// What a piece of text is.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    Plain,
    Strong,
    /// The name of a rule.
    Rule,
    /// The name of an endpoint or a span, inside a longer line.
    Name,
    /// A statement or a call that fills its line.
    Code,
    /// A few words of code inside a sentence.
    Quoted,
    /// A file and a line number. It is never wrapped, so that an editor can follow it.
    Place,
}

impl Text {
    pub(super) fn of(style: Style, text: impl Into<String>) -> Self {
        Self::default().then(style, text)
    }

    pub(super) fn then(mut self, style: Style, text: impl Into<String>) -> Self {
        self.0.push((style, text.into()));
        self
    }

    /// Takes backticks as the marks of code. This suits only a rule's own words, since a user's
    /// names can hold backticks too.
    pub(super) fn with_quoted_code(sentence: &str) -> Self {
        let styles = [Style::Plain, Style::Quoted].into_iter().cycle();
        Self(styles.zip(sentence.split('`').map(str::to_owned)).collect())
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::of(Style::Plain, text)
    }
}

/// Every name and statement in a document is cut to size here.
pub(super) fn shortened(name: &str) -> String {
    let at_char = |number| name.char_indices().nth(number).map_or(name.len(), |(at, _)| at);
    match name.chars().count() {
        ..=MAX_NAME_CHARS => name.to_owned(),
        chars => {
            let (head, tail) = (at_char(MAX_NAME_CHARS / 2), at_char(chars - MAX_NAME_CHARS / 2));
            format!("{} … {}", &name[..head], &name[tail..])
        }
    }
}
