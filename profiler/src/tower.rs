//! For axum, tonic and other servers that are built on tower.

use std::task::{Context, Poll};

use tower_layer::Layer;
use tower_service::Service;

use crate::{Scheduled, scheduled};

/// Puts [`scheduled`] around each request. Add it inside the layer that makes the request's span.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchedulingLayer;

impl<S> Layer<S> for SchedulingLayer {
    type Service = Scheduling<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Scheduling(inner)
    }
}

/// The service that [`SchedulingLayer`] makes.
#[derive(Clone, Debug)]
pub struct Scheduling<S>(S);

impl<S: Service<R>, R> Service<R> for Scheduling<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Scheduled<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: R) -> Self::Future {
        scheduled(self.0.call(request))
    }
}
