//! Whether a span failed, by OpenTelemetry's conventions. A request that its caller got wrong is an
//! error for the client, and none for the server.

use crate::label::{Label, Part};

/// gRPC's codes in the order of their numbers.
const GRPC_CODES: [(&str, Status); 17] = [
    ("OK", Status::Unset),
    ("CANCELLED", Status::CallersFault),
    ("UNKNOWN", Status::Error),
    ("INVALID_ARGUMENT", Status::CallersFault),
    ("DEADLINE_EXCEEDED", Status::Error),
    ("NOT_FOUND", Status::CallersFault),
    ("ALREADY_EXISTS", Status::CallersFault),
    ("PERMISSION_DENIED", Status::CallersFault),
    ("RESOURCE_EXHAUSTED", Status::CallersFault),
    ("FAILED_PRECONDITION", Status::CallersFault),
    ("ABORTED", Status::CallersFault),
    ("OUT_OF_RANGE", Status::CallersFault),
    ("UNIMPLEMENTED", Status::Error),
    ("INTERNAL", Status::Error),
    ("UNAVAILABLE", Status::Error),
    ("DATA_LOSS", Status::Error),
    ("UNAUTHENTICATED", Status::CallersFault),
];

const OK: &str = "ok";
const SERVERS_FAULT: &str = "server";
const CALLERS_FAULT: &str = "caller";

/// What a field says of a span's outcome. When fields disagree, the variant that is last here wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Nothing went wrong that the field knows of.
    #[default]
    Unset,
    /// The request was refused or cancelled, as with HTTP's 4xx.
    CallersFault,
    /// It failed.
    Error,
    /// The program declared it a success, whatever exception it has recorded.
    Ok,
    /// The answer was an HTTP 5xx. tracing-actix-web declares any answer of a handler's a success,
    /// so this counts for more.
    ServersFault,
}

impl Status {
    /// The status of an HTTP response with this code.
    pub fn of_http(code: u16) -> Self {
        match code {
            ..400 => Self::Unset,
            400..500 => Self::CallersFault,
            _ => Self::ServersFault,
        }
    }

    /// The status of a gRPC code, given by its number or by its name in any case style.
    pub fn of_rpc(code: &str) -> Self {
        let letters = |text| str::bytes(text).filter(|byte| *byte != b'_');
        let is_named = |(name, _): &&(&'static str, Self)| {
            letters(name).eq(letters(code).map(|byte| byte.to_ascii_uppercase()))
        };
        let known = match code.parse::<usize>() {
            Ok(number) => GRPC_CODES.get(number),
            // Connect spells it with one `l`.
            Err(_) if code.eq_ignore_ascii_case("canceled") => return Self::CallersFault,
            Err(_) => GRPC_CODES.iter().find(is_named),
        };
        known.map_or(Self::Error, |(_, status)| *status)
    }

    /// Reads a span's own status field: `OK`, `Error`, `STATUS_CODE_ERROR` and so on.
    pub fn declared(text: &str) -> Self {
        let word =
            text.trim_start_matches("STATUS_CODE_").split(|c: char| !c.is_alphabetic()).next();
        match word {
            Some(word) if word.eq_ignore_ascii_case("ok") => Self::Ok,
            Some(word) if word.eq_ignore_ascii_case("error") => Self::Error,
            _ => Self::Unset,
        }
    }

    /// Whether it is a failure on this side of a call.
    pub fn is_failure(self, is_client: bool) -> bool {
        matches!(self, Self::Error | Self::ServersFault) || self == Self::CallersFault && is_client
    }

    /// Leaves in the label what can only be judged once all of the span's fields are together.
    pub(super) fn note_in(self, label: &mut Label) {
        match self {
            Self::Ok => label.set(Part::Status, OK),
            Self::ServersFault => label.set(Part::Status, SERVERS_FAULT),
            Self::CallersFault if label.kind.is_none() => label.set(Part::Status, CALLERS_FAULT),
            _ => {}
        }
    }
}

impl Label {
    /// The status that was noted in it.
    pub(crate) fn status(&self) -> Status {
        match self.get(Part::Status) {
            Some(OK) => Status::Ok,
            Some(SERVERS_FAULT) => Status::ServersFault,
            Some(CALLERS_FAULT) => Status::CallersFault,
            _ => Status::Unset,
        }
    }

    /// Whether a span with all of these fields failed, given whether anything marked it as failed.
    pub fn has_failed(&self, is_marked: bool) -> bool {
        let status = self.status();
        status != Status::Ok && (is_marked || status.is_failure(self.protocol().is_some()))
    }
}
