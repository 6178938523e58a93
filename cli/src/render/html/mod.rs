//! Lays a document out as one page that loads nothing.
//!
//! The page holds the document as JSON, and the scripts beside this file build the elements from
//! it. They insert every string as a text node, so no name can become markup.

use crate::document::Document;

const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("entries.js"),
    include_str!("flame.js"),
    include_str!("charts.js"),
    include_str!("tables.js"),
    include_str!("page.js")
);

pub fn render(document: &Document, _width: usize) -> String {
    let json = serde_json::to_string(document).expect("a document has only strings as keys");
    format!(
        include_str!("page.html"),
        style = include_str!("style.css"),
        script = SCRIPT,
        // With no `<` in it, nothing in the JSON can end the script element that holds it.
        data = json.replace('<', "\\u003c"),
    )
}
