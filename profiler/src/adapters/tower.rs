//! For axum, tonic and whatever else is built on tower and http.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;
use tracing::field::Empty;
use tracing::instrument::Instrumented;
use tracing::{Instrument, Span, debug_span};

use crate::{Scheduled, scheduled};

/// Gives each request that a server handles a span with its route or gRPC method and its status,
/// and measures its [`scheduled`] delays. The span ends with the response's headers.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerLayer;

/// Makes each request of a tonic channel, or of another client, a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClientLayer;

impl<S> Layer<S> for ServerLayer {
    type Service = Traced<S>;

    fn layer(&self, inner: S) -> Traced<S> {
        Traced { inner, is_server: true }
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = Traced<S>;

    fn layer(&self, inner: S) -> Traced<S> {
        Traced { inner, is_server: false }
    }
}

/// The service that either layer makes.
#[derive(Clone, Debug)]
pub struct Traced<S> {
    inner: S,
    is_server: bool,
}

impl<S: Service<Request<A>, Response = Response<B>>, A, B> Service<Request<A>> for Traced<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Instrumented<Answer<S::Future>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<A>) -> Self::Future {
        let span = span_of(&request, self.is_server);
        let future = self.inner.call(request);
        let future = if self.is_server { scheduled(future) } else { Scheduled::unmeasured(future) };
        Answer { future, span: span.clone() }.instrument(span)
    }
}

fn span_of<A>(request: &Request<A>, is_server: bool) -> Span {
    let (kind, uri) = (if is_server { "server" } else { "client" }, request.uri());
    let is_grpc = request
        .headers()
        .get(http::header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    if is_grpc {
        return debug_span!(
            "rpc",
            otel.kind = kind,
            rpc.method = uri.path().trim_start_matches('/'),
            error = Empty
        );
    }
    let method = request.method().as_str();
    match route(request) {
        Some(route) => debug_span!(
            "http",
            otel.kind = kind,
            http.request.method = method,
            http.route = route,
            error = Empty
        ),
        None => {
            debug_span!("http", otel.kind = kind, http.request.method = method, url.full = %uri, error = Empty)
        }
    }
}

#[cfg(feature = "axum")]
fn route<A>(request: &Request<A>) -> Option<&str> {
    request.extensions().get::<axum::extract::MatchedPath>().map(|path| path.as_str())
}

#[cfg(not(feature = "axum"))]
fn route<A>(_: &Request<A>) -> Option<&str> {
    None
}

pin_project_lite::pin_project! {
    /// The future of a [`Traced`] service.
    #[derive(Debug)]
    pub struct Answer<F> {
        #[pin]
        future: Scheduled<F>,
        span: Span,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Answer<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let result = ready!(this.future.poll(context));
        // A gRPC call that fails before its first message has its status among the headers.
        let has_failed = |response: &Response<B>| {
            response.status().is_server_error()
                || response.headers().get("grpc-status").is_some_and(|status| status != "0")
        };
        if result.as_ref().map_or(true, has_failed) {
            this.span.record("error", true);
        }
        Poll::Ready(result)
    }
}
