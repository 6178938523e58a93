//! Reads a span's fields on the host's thread. The few with a meaning are copied for the writer to
//! redact, other primitives are hashed, and `Debug` is not run on the rest.

use std::fmt::{Debug, Display};

use spanscope_format::{ArgHasher, Args, Field, is_own_code};
use tracing::Metadata;
use tracing::field::{self, Visit};

use crate::transport::texts::FieldTexts;

/// The fields that the user wants in clear.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldPolicy {
    /// Fields whose values are stored with their span.
    pub kept: Vec<String>,
    /// Fields whose values are added to their span's name.
    pub naming: Vec<String>,
}

/// What is done with one field of a call site.
#[derive(Clone, Copy, Default)]
pub(crate) struct FieldUse {
    pub meaning: Option<Field>,
    pub is_argument: bool,
    pub is_kept: bool,
    pub is_naming: bool,
}

/// What is done with the fields of a call site, by each field's index.
pub(crate) struct FieldUses {
    /// The uses, unless `inside_work` applies.
    pub usual: Box<[FieldUse]>,
    /// The uses for a span that is inside other work, if they differ. Fields called `method` and
    /// `path` mark a request at the top level, but inside other work they are more likely the
    /// arguments of a function that sends one.
    pub inside_work: Option<Box<[FieldUse]>>,
    /// The site has a network address among its fields. Its spans are listeners or connections,
    /// which do not count as other work: requests begin in them.
    pub has_address: bool,
}

impl FieldPolicy {
    /// Works out what to do with each field of a call site.
    pub fn uses(&self, source: &Metadata<'_>) -> FieldUses {
        let names = || source.fields().iter().map(|field| field.name());
        let any_meaning = |name: &str| Field::named(name).or(Field::informally_named(name));
        let is_request_by = |meaning: &dyn Fn(&str) -> Option<Field>| {
            let declares = |wanted| names().any(|name| meaning(name) == Some(wanted));
            declares(Field::HttpMethod)
                && (declares(Field::HttpTarget) || declares(Field::HttpRoute))
        };
        let uses_by = |meaning: &dyn Fn(&str) -> Option<Field>| {
            let use_of = |name| FieldUse {
                meaning: meaning(name),
                is_argument: meaning(name).is_none() && !Field::is_ambient(name),
                is_kept: self.kept.iter().any(|kept| kept == name),
                is_naming: self.naming.iter().any(|naming| naming == name),
            };
            names().map(use_of).collect()
        };
        let is_request = is_request_by(&any_meaning);
        let is_in_doubt = is_request
            && names()
                .all(|name| !matches!(Field::named(name), Some(Field::Kind | Field::HttpMethod)))
            && source.file().is_some_and(is_own_code)
            && !words(source.name()).all(|word| is_one_of(word, &["http", "req", "request"]));
        let address_words = ["addr", "address", "peer", "port", "remote"];
        FieldUses {
            usual: if is_request { uses_by(&any_meaning) } else { uses_by(&Field::named) },
            inside_work: is_in_doubt.then(|| uses_by(&Field::named)),
            has_address: names().flat_map(words).any(|word| is_one_of(word, &address_words)),
        }
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|character: char| !character.is_alphanumeric())
}

fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed))
}

/// Visits a span's fields, and does with each what its `FieldUse` says.
pub(crate) struct FieldReader<'a> {
    pub uses: &'a [FieldUse],
    pub texts: &'a mut FieldTexts,
    /// Where the hashes of arguments go, or `None` if they are not wanted.
    pub args: Option<(&'a mut Args, &'a ArgHasher)>,
}

impl FieldReader<'_> {
    /// Takes the texts that are wanted of a field, and says whether it is an argument.
    #[inline(always)]
    fn read(
        &mut self,
        field: &field::Field,
        value: &dyn Display,
        copy: impl FnOnce(&mut FieldTexts, Field),
    ) -> bool {
        let used = self.uses.get(field.index()).copied().unwrap_or_default();
        if used.is_kept {
            self.texts.print(Field::Kept, format_args!("{}={value}", field.name()));
        }
        if used.is_naming {
            self.texts.print(Field::Qualifier, value);
        }
        if let Some(meaning) = used.meaning {
            copy(self.texts, meaning);
        }
        used.is_argument
    }

    #[inline(always)]
    fn read_number(&mut self, field: &field::Field, value: &dyn Display, bits: u64) {
        if self.read(field, value, |texts, meaning| texts.print(meaning, value))
            && let Some((args, hasher)) = &mut self.args
        {
            args.push(hasher.integer(bits));
        }
    }
}

impl Visit for FieldReader<'_> {
    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.read_number(field, &value, value);
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.read_number(field, &value, value as u64);
    }

    fn record_f64(&mut self, field: &field::Field, value: f64) {
        self.read_number(field, &value, value.to_bits());
    }

    /// A boolean is never an argument: two calls would have the same one by chance too often.
    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.read(field, &value, |texts, meaning| texts.print(meaning, value));
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        if self.read(field, &value, |texts, meaning| texts.push(meaning, value))
            && let Some((args, hasher)) = &mut self.args
        {
            args.push(hasher.text(value));
        }
    }

    fn record_debug(&mut self, field: &field::Field, value: &dyn Debug) {
        let value = format_args!("{value:?}");
        let is_argument = self.read(field, &value, |texts, meaning| match meaning {
            // Only the presence of an error matters, so its `Debug` is not run.
            Field::Error => texts.push(meaning, "true"),
            _ => texts.print(meaning, value),
        });
        if let Some((args, _)) = &mut self.args {
            args.unseen |= is_argument;
        }
    }
}
