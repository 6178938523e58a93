//! The typed facts about a call that rules go by. `calls` works them out.

use spanscope_format::Protocol;

/// What a call does to the data behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Effect {
    Read,
    Unknown,
    Write,
    /// The call opens a transaction.
    Begin,
    /// The call commits a transaction, or rolls one back.
    Commit,
}

/// What all calls of one frame have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallShape {
    pub protocol: Protocol,
    pub effect: Effect,
    /// The frame is named after a statement or a route, which also gave the arguments.
    pub is_described: bool,
    /// The call moves many items at a time by its nature: a page, a cursor fetch, a bulk request.
    pub is_bulk: bool,
    /// The statement has `IN (…)` or an array parameter.
    pub takes_list: bool,
    /// The call may take whatever is next in a queue, as any limited statement without a key may.
    pub may_dequeue: bool,
    /// With the same arguments, the call would give the same answer again.
    pub is_repeatable: bool,
    /// The call checks who may go on, so later calls wait for it without using its result.
    pub is_guard: bool,
    /// The call sets an option of its connection, as a pool does for each new one.
    pub is_set_up: bool,
    /// The first argument is a cache key.
    pub has_key: bool,
    pub has_limit: bool,
    pub has_offset: bool,
    /// A `LIKE` pattern begins with `%` or `_`.
    pub has_leading_wildcard: bool,
    pub is_sqlite: bool,
}

impl CallShape {
    /// A call of which only the protocol is known.
    pub fn unknown(protocol: Protocol) -> Self {
        Self {
            protocol,
            effect: Effect::Unknown,
            is_described: false,
            is_bulk: false,
            takes_list: false,
            may_dequeue: false,
            is_repeatable: false,
            is_guard: false,
            is_set_up: false,
            has_key: false,
            has_limit: false,
            has_offset: false,
            has_leading_wildcard: false,
            is_sqlite: false,
        }
    }

    /// The shape of many different calls that are counted together. Its facts keep every rule from
    /// taking them for one call.
    pub fn opaque(protocol: Protocol) -> Self {
        Self { effect: Effect::Write, is_set_up: true, is_bulk: true, ..Self::unknown(protocol) }
    }
}
