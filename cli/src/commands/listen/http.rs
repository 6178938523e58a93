//! The HTTP side of `listen`. It checks and unpacks each export as the OTLP/HTTP specification
//! says, and hands its body to the analyzer's `Receiver`.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use prost::Message;
use serde_json::json;
use spanscope_analyzer::receiver::{Encoding, Receiver, Refusal};
use tokio::sync::Semaphore;

/// The limit on a body, both before and after decompression.
const MAX_BODY_BYTES: usize = 20 << 20;
/// How many exports are handled at once, which bounds the memory that their bodies take.
const MAX_UNDERWAY: usize = 16;
/// A client that stops in the middle of a body must not hold one of those places for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

type Failure = (StatusCode, String);

pub fn routes(receiver: Arc<Receiver<File>>) -> Router {
    let places = Arc::new(Semaphore::new(MAX_UNDERWAY));
    let handler = async move |request: Request| {
        let kind =
            request.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
        let encoding = match kind.map(|kind| kind.trim().to_ascii_lowercase()).as_deref() {
            Some("application/x-protobuf") => Encoding::Protobuf,
            Some("application/json") => Encoding::Json,
            _ => {
                return (
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "send application/x-protobuf or application/json",
                )
                    .into_response();
            }
        };
        let outcome = match places.try_acquire() {
            Ok(_place) => export(request, encoding, receiver).await,
            Err(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "too many exports at once".to_owned())),
        };
        answer(outcome, encoding)
    };
    Router::new().route("/v1/traces", post(handler))
}

/// Gives the number of spans that were rejected.
async fn export(
    request: Request,
    encoding: Encoding,
    receiver: Arc<Receiver<File>>,
) -> Result<u64, Failure> {
    let too_large = || {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", MAX_BODY_BYTES >> 20))
    };
    let is_gzip = match request
        .headers()
        .get(CONTENT_ENCODING)
        .map(|it| it.as_bytes().to_ascii_lowercase())
        .as_deref()
    {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(_) => {
            return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "only gzip is supported".to_owned()));
        }
    };
    let body =
        tokio::time::timeout(BODY_TIMEOUT, to_bytes(request.into_body(), MAX_BODY_BYTES)).await;
    let body = body
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive".to_owned()))?
        .map_err(|_| too_large())?;
    let work = move || {
        let mut unpacked = Vec::new();
        if is_gzip {
            let read = flate2::read::MultiGzDecoder::new(&*body)
                .take(MAX_BODY_BYTES as u64 + 1)
                .read_to_end(&mut unpacked);
            if read.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))? > MAX_BODY_BYTES
            {
                return Err(too_large());
            }
        }
        receiver.export(if is_gzip { &unpacked } else { &body }, encoding).map_err(|refusal| {
            match refusal {
                Refusal::Undecodable(_) => (StatusCode::BAD_REQUEST, refusal.to_string()),
                Refusal::Io(_) => (StatusCode::SERVICE_UNAVAILABLE, refusal.to_string()),
            }
        })
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<Outcome>,
}

/// OTLP's `ExportTracePartialSuccess`. With a count of 0, it has the same bytes as the
/// `google.rpc.Status` that a failure is answered with, so it serves for both.
#[derive(Message)]
struct Outcome {
    #[prost(int64, tag = "1")]
    rejected_spans: i64,
    #[prost(string, tag = "2")]
    message: String,
}

fn answer(outcome: Result<u64, Failure>, encoding: Encoding) -> Response {
    let (status, protobuf, json) = match outcome {
        Ok(0) => (StatusCode::OK, Vec::new(), json!({})),
        Ok(rejected) => {
            let message = "they have no id or no start".to_owned();
            let partial = json!({"rejectedSpans": rejected.to_string(), "errorMessage": message});
            let json = json!({"partialSuccess": partial});
            let partial_success = Some(Outcome { rejected_spans: rejected as i64, message });
            (StatusCode::OK, ExportResponse { partial_success }.encode_to_vec(), json)
        }
        Err((status, message)) => {
            let json = json!({"message": message});
            (status, Outcome { rejected_spans: 0, message }.encode_to_vec(), json)
        }
    };
    let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "1")]);
    match encoding {
        Encoding::Protobuf => {
            (status, retry, [(CONTENT_TYPE, "application/x-protobuf")], protobuf).into_response()
        }
        Encoding::Json => {
            (status, retry, [(CONTENT_TYPE, "application/json")], json.to_string()).into_response()
        }
    }
}
