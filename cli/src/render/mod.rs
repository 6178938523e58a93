//! Lays a [`Document`](crate::document::Document) out, with one file for each format.
//!
//! A renderer knows layout and escaping, and chooses neither words nor content. A new one needs
//! its file here, and a row in `commands/formats.rs`.

pub mod html;
pub mod markdown;
pub mod text;
