//! Finds the kinds of key that a read takes and gives, by the names of its columns.
//!
//! Bound parameters hide their values, but the names still show that `… FROM owners WHERE id = ?`
//! uses the result of an earlier `SELECT owner_id …`.

use super::tables;
use super::tokens::{fingerprint, unquoted};

/// Each key is named after its thing, such as `owner`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Keys {
    /// The keys that it filters by.
    pub takes: Vec<String>,
    /// The columns that it selects, as keys.
    pub gives: Vec<String>,
}

impl Keys {
    pub fn of(statement: &str) -> Self {
        let (text, tables) = (fingerprint(statement), tables(statement));
        let tokens = unquoted(&text);
        // With several tables, a bare `id` could be any one's.
        let own = if let [table] = &tables[..] { Some(table.as_str()) } else { None };
        let thing =
            |column: &str| if column == "id" { own.map(thing) } else { Some(thing(column)) };

        let is_filter = |at: &&[&str]| {
            (at[0] == "id" || at[0].ends_with("_id"))
                && matches!(at[1..], ["=", "?" | "any"] | ["in", "("])
        };
        let takes = tokens.windows(3).filter(is_filter).filter_map(|at| thing(at[0])).collect();
        let list = tokens.strip_prefix(&["select"]).unwrap_or_default();
        let list = list.split(|token| *token == "from").next().unwrap_or_default();
        let columns = list.split(|token| *token == ",").filter_map(|item| match item {
            [column] | [_, ".", column] => thing(column),
            _ => None,
        });
        Self { takes, gives: columns.collect() }
    }
}

/// `parent_category_id` and `shop_categories` both name a category.
fn thing(name: &str) -> String {
    let name = name.strip_suffix("_id").unwrap_or(name);
    let word = name.rsplit('_').next().unwrap_or(name);
    // What is left need not be a word, as long as singular and plural agree on it.
    word.trim_end_matches(['s', 'e', 'i', 'y']).to_owned()
}
