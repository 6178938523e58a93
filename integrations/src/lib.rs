//! Compiles the snippets of `docs/integrations.md`.
#![doc = include_str!("../../docs/integrations.md")]
