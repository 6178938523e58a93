//! Works out once what each distinct span or call means, from its redacted label.

pub(crate) mod sql;
pub(crate) mod words;
