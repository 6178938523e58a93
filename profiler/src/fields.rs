//! Reads a span's fields on the host's thread. The few with a meaning are copied for the writer to
//! redact, other primitives are hashed, and `Debug` is not run on the rest.

use std::fmt::{self, Debug, Display, Write};

use smallvec::SmallVec;
use spanscope_format::{ArgHash, ArgHasher, Args, Field, MAX_TEXT_BYTES, SpanKind};
use tracing::field::{FieldSet, Visit};

/// The fields that the user wants in clear.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldPolicy {
    pub kept: Vec<String>,
    pub naming: Vec<String>,
}

/// Unredacted text, gathered on the stack so that no lock is held while a user's `Debug` runs.
#[derive(Default)]
pub(crate) struct FieldTexts {
    /// Each with the length of its part of `text`.
    pub fields: SmallVec<[(Field, usize); 12]>,
    pub text: SmallVec<[u8; 1024]>,
}

impl FieldTexts {
    /// Adds a field, cut to the length that is ever looked at, and gives its text.
    pub fn push(&mut self, field: Field, value: impl Display) -> &[u8] {
        struct Bounded<'a>(&'a mut FieldTexts, usize);

        impl Write for Bounded<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let fits = &text[..text.floor_char_boundary(self.1)];
                self.0.text.extend_from_slice(fits.as_bytes());
                self.1 = if fits.len() < text.len() { 0 } else { self.1 - fits.len() };
                Ok(())
            }
        }

        let start = self.text.len();
        // A `Debug` that fails has still written something that redaction can take.
        let _ = write!(Bounded(self, MAX_TEXT_BYTES), "{value}");
        self.fields.push((field, self.text.len() - start));
        &self.text[start..]
    }

    /// What tells one kind of request from another, without its query.
    pub fn route(&self) -> &[u8] {
        let mut text = self.text.as_slice();
        let mut parts = self
            .fields
            .iter()
            .map(|(field, length)| (*field, text.split_off(..*length).unwrap_or_default()));
        let is_route = |field| {
            matches!(
                field,
                Field::HttpRoute | Field::HttpTarget | Field::HttpUrl | Field::RpcMethod
            )
        };
        let route =
            parts.find(|(field, _)| is_route(*field)).map(|(_, text)| text).unwrap_or_default();
        route.split(|byte| *byte == b'?').next().unwrap_or_default()
    }

    fn has(&self, wanted: Field) -> bool {
        self.fields.iter().any(|(field, _)| *field == wanted)
    }
}

pub(crate) struct FieldReader<'a> {
    policy: &'a FieldPolicy,
    hasher: &'a ArgHasher,
    declared: &'a FieldSet,
    texts: &'a mut FieldTexts,
    kind: Option<SpanKind>,
    pub args: Args,
}

impl<'a> FieldReader<'a> {
    #[inline]
    pub fn new(
        policy: &'a FieldPolicy,
        hasher: &'a ArgHasher,
        declared: &'a FieldSet,
        texts: &'a mut FieldTexts,
    ) -> Self {
        Self { policy, hasher, declared, texts, kind: None, args: Args::default() }
    }

    /// A quick guess for admission. The analyzer decides from the whole label.
    #[inline]
    pub fn looks_like_server(&self) -> bool {
        match self.kind {
            Some(kind) => kind == SpanKind::Server,
            None => self.texts.has(Field::HttpMethod) && !self.texts.has(Field::HttpUrl),
        }
    }

    #[inline]
    pub fn looks_like_call(&self) -> bool {
        self.kind == Some(SpanKind::Client) || self.texts.has(Field::DbStatement)
    }

    #[inline]
    fn read(
        &mut self,
        field: &tracing::field::Field,
        value: &dyn Display,
        hash: impl FnOnce(&ArgHasher) -> Argument,
    ) {
        let name = field.name();
        if !(self.policy.kept.is_empty() && self.policy.naming.is_empty()) {
            self.keep_in_clear(name, value);
        }
        if let Some(known) = Field::named(name).or_else(|| self.in_home_made_request(name)) {
            self.copy(known, value);
        } else if !Field::is_ambient(name) {
            match hash(self.hasher) {
                Argument::Seen(hash) => self.args.push(hash),
                Argument::Unseen => self.args.unseen = true,
                Argument::Trivial => {}
            }
        }
    }

    #[inline]
    fn in_home_made_request(&self, name: &str) -> Option<Field> {
        let field = Field::informally_named(name)?;
        let declares = |wanted: &[Field]| {
            let meaning = |name| Field::named(name).or(Field::informally_named(name));
            let mut meanings = self.declared.iter().filter_map(|other| meaning(other.name()));
            meanings.any(|meaning| wanted.contains(&meaning))
        };
        (declares(&[Field::HttpMethod]) && declares(&[Field::HttpTarget, Field::HttpRoute]))
            .then_some(field)
    }

    fn copy(&mut self, field: Field, value: &dyn Display) {
        let text = self.texts.push(field, value);
        if field == Field::Kind {
            self.kind = str::from_utf8(text).ok().and_then(SpanKind::parse);
        }
    }

    fn keep_in_clear(&mut self, name: &str, value: &dyn Display) {
        if self.policy.kept.iter().any(|kept| kept == name) {
            self.texts.push(Field::Kept, format_args!("{name}={value}"));
        }
        if self.policy.naming.iter().any(|naming| naming == name) {
            self.texts.push(Field::Qualifier, value);
        }
    }
}

enum Argument {
    Seen(ArgHash),
    Unseen,
    /// It has too few values to link one call to another.
    Trivial,
}

impl Visit for FieldReader<'_> {
    fn record_u64(&mut self, field: &tracing::field::Field, value: u64) {
        self.read(field, &value, |hasher| Argument::Seen(hasher.integer(value)));
    }

    fn record_i64(&mut self, field: &tracing::field::Field, value: i64) {
        self.read(field, &value, |hasher| Argument::Seen(hasher.integer(value as u64)));
    }

    fn record_f64(&mut self, field: &tracing::field::Field, value: f64) {
        self.read(field, &value, |hasher| Argument::Seen(hasher.integer(value.to_bits())));
    }

    fn record_bool(&mut self, field: &tracing::field::Field, value: bool) {
        self.read(field, &value, |_| Argument::Trivial);
    }

    fn record_str(&mut self, field: &tracing::field::Field, value: &str) {
        self.read(field, &value, |hasher| Argument::Seen(hasher.text(value)));
    }

    fn record_debug(&mut self, field: &tracing::field::Field, value: &dyn Debug) {
        if Field::named(field.name()) == Some(Field::Error) {
            // That there is an error is all that is used.
            self.texts.push(Field::Error, true);
        } else {
            self.read(field, &format_args!("{value:?}"), |_| Argument::Unseen);
        }
    }
}
