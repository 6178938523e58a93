//! Tells from a new span's raw fields whether it serves a request or makes a call.
//!
//! The recorder needs this at once, to admit requests as a whole and to sample callers. It cannot
//! wait for the label, which the writer makes later.

use spanscope_format::{Field, ServerSigns, SpanKind, is_absolute_url};

use super::fields::FieldUse;
use crate::transport::texts::FieldTexts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Server,
    Call,
    Plain,
}

impl Role {
    /// `texts` are the fields that the span was created with, and `uses` all that it declares.
    pub fn of(texts: &FieldTexts, uses: &[FieldUse]) -> Self {
        let text = |field| texts.find(&[field]).and_then(|text| str::from_utf8(text).ok());
        let has = |field| texts.fields.iter().any(|(given, _)| *given == field);
        let declares = |field| uses.iter().any(|used| used.meaning == Some(field));
        let kind = text(Field::Kind).and_then(SpanKind::parse);
        let signs = || ServerSigns {
            has_method: has(Field::HttpMethod),
            has_route: has(Field::HttpRoute),
            // A server often records its route or path later, once it has routed the request.
            has_path: has(Field::HttpUrl)
                || declares(Field::HttpTarget)
                || declares(Field::HttpRoute),
            has_absolute_url: text(Field::HttpUrl).is_some_and(is_absolute_url),
        };
        if ServerSigns::is_server(kind, signs) {
            Self::Server
        } else if kind == Some(SpanKind::Client) || has(Field::DbStatement) {
            Self::Call
        } else {
            Self::Plain
        }
    }
}

#[cfg(test)]
mod tests {
    use spanscope_format::Field::*;
    use spanscope_format::{Backend, Redactor};

    use super::*;

    fn role(given: &[(Field, &str)], declared: &[Field]) -> Role {
        let mut texts = FieldTexts::default();
        given.iter().for_each(|(field, text)| texts.push(*field, text));
        let fields = given.iter().map(|(field, _)| field).chain(declared);
        let uses = fields.map(|field| FieldUse { meaning: Some(*field), ..FieldUse::default() });
        Role::of(&texts, &Vec::from_iter(uses))
    }

    #[test]
    fn the_recorder_and_the_label_agree_on_what_serves_a_request() {
        for url in ["http://shop/items/7", "\"http://shop/items/7\"", "/items/7?next=http://a"] {
            for kind in ["server", "client"] {
                let route = (HttpRoute, "/items/{id}");
                let all =
                    [(Kind, kind), (HttpMethod, "GET"), route, (HttpTarget, "/"), (HttpUrl, url)];
                for subset in 0..1 << all.len() {
                    let chosen = (0..all.len()).filter(|at| subset >> at & 1 == 1);
                    let given = Vec::from_iter(chosen.map(|at| all[at]));
                    let (label, _) =
                        Redactor::default().redact(given.iter().copied(), Backend::Unknown);
                    assert_eq!(role(&given, &[]) == Role::Server, label.is_server(), "{given:?}");
                }
            }
        }
    }

    #[test]
    fn a_route_that_comes_later_makes_a_server_and_a_url_does_not() {
        assert_eq!(role(&[(HttpMethod, "GET")], &[HttpRoute]), Role::Server);
        assert_eq!(role(&[(HttpMethod, "GET")], &[HttpUrl]), Role::Plain);
    }
}
