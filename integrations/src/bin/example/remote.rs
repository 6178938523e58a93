use anyhow::Result;
use axum::routing::{get, post};
use redis::AsyncCommands;
use spanscope_fixtures::web;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;
use tracing::{Instrument, info_span};

use crate::{SECRET, exercise, url};

pub async fn redis() -> Result<()> {
    let connection =
        redis::Client::open(url("REDIS_URL")?)?.get_multiplexed_async_connection().await?;
    let mut redis = spanscope::redis::Traced(connection);
    let mut pipeline = redis::pipe();
    for number in 0..20 {
        pipeline.set(format!("pet:{number}"), SECRET).ignore();
    }
    pipeline.exec_async(&mut redis).instrument(info_span!("fill")).await?;
    exercise(async |number| match number {
        Some(number) => {
            Ok(redis.get::<_, String>(format!("pet:{}", number % 20)).await.map(drop)?)
        }
        None => Ok(redis.incr::<_, _, i64>("pet:0", 1).await.map(drop)?),
    })
    .await
}

pub async fn reqwest() -> Result<()> {
    use reqwest_tracing::{SpanBackendWithUrl, TracingMiddleware};

    let routes = axum::Router::new()
        .route("/pets/{id}", get("pet"))
        .route("/broken", get(reqwest::StatusCode::BAD_GATEWAY));
    let server = web::serve(routes).await?;
    let client = reqwest_middleware::ClientBuilder::new(web::client()?)
        .with(TracingMiddleware::<SpanBackendWithUrl>::new())
        .build();
    exercise(async |number| {
        let path = number.map_or("broken".to_owned(), |number| format!("pets/{number}"));
        Ok(client
            .get(format!("{server}/{path}?key={SECRET}"))
            .send()
            .await?
            .error_for_status()
            .map(drop)?)
    })
    .await
}

pub async fn tonic() -> Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status(SECRET, tonic_health::ServingStatus::Serving).await;
    let incoming = tonic::transport::server::TcpIncoming::bind("127.0.0.1:0".parse()?)?
        .with_nodelay(Some(true));
    let address = format!("http://{}", incoming.local_addr()?);
    let server = tonic::transport::Server::builder()
        .layer(spanscope::tower::ServerLayer)
        .add_service(health);
    tokio::spawn(server.serve_with_incoming(incoming));

    let channel = tonic::transport::Channel::from_shared(address)?.connect().await?;
    let mut client = HealthClient::new(spanscope::tower::ClientLayer.layer(channel));
    exercise(async |number| {
        let service = number.map_or("unknown", |_| SECRET).to_owned();
        Ok(client.check(HealthCheckRequest { service }).await.map(drop)?)
    })
    .await
}

/// A client that emits nothing, as Elasticsearch's, with its calls marked by hand.
pub async fn by_hand() -> Result<()> {
    let server = web::serve(axum::Router::new().route("/pets/_search", post("one hit"))).await?;
    let client = web::client()?;
    let search = async |index: &str| -> Result<()> {
        let response = client.post(format!("{server}/{index}/_search")).body(SECRET).send().await?;
        tracing::Span::current().record("error", !response.status().is_success());
        let body = response.error_for_status()?.bytes().await?;
        tracing::Span::current()
            .record("db.response.returned_rows", 1)
            .record("spanscope.bytes", body.len());
        Ok(())
    };
    exercise(async |number| {
        let (index, empty) = (number.map_or("missing", |_| "pets"), tracing::field::Empty);
        let span = info_span!(
            "search",
            otel.kind = "client",
            db.operation.name = "search",
            db.collection.name = index,
            db.response.returned_rows = empty,
            spanscope.bytes = empty,
            error = empty
        );
        search(index).instrument(span).await
    })
    .await
}
