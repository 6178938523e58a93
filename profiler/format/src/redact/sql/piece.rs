//! The pieces that a statement is split into.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// An identifier in backticks.
    Backticked,
    /// An identifier in square brackets.
    Bracketed,
    /// An identifier or a string, by dialect and position.
    DoubleQuoted,
    /// A literal in quotes of any other kind.
    String,
    /// Any other value.
    Literal,
    Placeholder,
    Symbol,
}

/// What lies before a piece. If several things do, the variant that is last here counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    #[default]
    None,
    Space,
    Line,
    Comment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub kind: Kind,
    /// The piece's text, without quotes.
    pub text: String,
    pub gap: Gap,
    /// It is a keyword of some dialect. Many of those are common names too.
    pub is_keyword: bool,
}

impl Piece {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Literal)
    }

    pub fn is_value(&self) -> bool {
        self.is_literal() || self.kind == Kind::Placeholder
    }

    /// Whether it is a word, or a name in quotes.
    pub fn is_name(&self) -> bool {
        !self.is_value() && self.kind != Kind::Symbol
    }

    /// Whether nothing lies between it and the piece before.
    pub fn touches(&self) -> bool {
        self.gap == Gap::None
    }
}

/// Whether a value, and no operator, has to come after this piece or at the very start.
pub(super) fn expects_operand(piece: Option<&Piece>) -> bool {
    piece.is_none_or(|piece| {
        piece.kind == Kind::Symbol && !piece.is_any(&[")", "]", "@"])
            || piece.is_any(&["SELECT", "AND", "OR", "WHEN", "THEN", "ELSE", "BETWEEN", "LIKE"])
            || piece.is_any(&["LIMIT", "OFFSET"])
    })
}
