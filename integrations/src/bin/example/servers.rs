//! Services on PostgreSQL with no spans of their own.

use anyhow::Result;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use spanscope_fixtures::web;
use sqlx::PgPool;
use tracing::{Instrument, info_span};

use crate::{REQUESTS, SECRET, url};

const LOOKUP: &str = "SELECT $1::bigint AS pet";

async fn find_owner(pool: &PgPool, owner: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar(LOOKUP).bind(owner).fetch_one(pool).await
}

async fn load_pets(pool: &PgPool, owner: i64) -> sqlx::Result<i64> {
    let mut sum = 0;
    for pet in 0..12 {
        sum += sqlx::query_scalar::<_, i64>(LOOKUP).bind(owner + pet).fetch_one(pool).await?;
    }
    Ok(sum)
}

/// Owner 0 does not exist, which this service takes for an error of its own.
async fn owner_page(pool: &PgPool, owner: i64) -> Option<String> {
    let owner = find_owner(pool, owner).await.ok().filter(|owner| *owner != 0)?;
    Some(load_pets(pool, owner).await.ok()?.to_string())
}

async fn drive_load(server: &str) -> Result<()> {
    let client = web::client()?;
    for owner in 0..=REQUESTS {
        client.get(format!("{server}/owners/{owner}?key={SECRET}")).send().await?.text().await?;
    }
    // A request that ends just as the runtime shuts down cannot be told from one that is cancelled.
    tokio::time::sleep(std::time::Duration::from_millis(150)).await;
    Ok(())
}

pub async fn axum(layer: &str) -> Result<()> {
    let handler = async |State(pool): State<PgPool>, Path(owner): Path<i64>| {
        owner_page(&pool, owner).await.ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = axum::Router::new().route("/owners/{owner}", get(handler));
    let routes = routes.with_state(PgPool::connect(&url("POSTGRES_URL")?).await?);
    let routes = match layer {
        "trace-layer" => routes.layer(tower_http::trace::TraceLayer::new_for_http()),
        "server-layer" => routes.layer(spanscope::tower::ServerLayer),
        _ => routes.layer(from_fn(|request: Request, next: Next| {
            let span = info_span!("request", http.method = ?request.method(), uri = %request.uri());
            next.run(request).instrument(span)
        })),
    };
    drive_load(&web::serve(routes).await?).await
}

pub fn actix() -> Result<()> {
    use actix_web::dev::Service;
    use actix_web::{App, HttpResponse, HttpServer, web};

    actix_web::rt::System::new().block_on(async {
        let pool = web::Data::new(PgPool::connect(&url("POSTGRES_URL")?).await?);
        let handler =
            async |pool: web::Data<PgPool>, owner: web::Path<i64>| match owner_page(&pool, *owner)
                .await
            {
                Some(page) => HttpResponse::Ok().body(page),
                None => HttpResponse::InternalServerError().finish(),
            };
        let app = move || {
            let app = App::new()
                .wrap_fn(|request, next| spanscope::scheduled(next.call(request)))
                .wrap(tracing_actix_web::TracingLogger::default());
            app.app_data(pool.clone()).route("/owners/{owner}", web::get().to(handler))
        };
        let server = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0")?;
        let address = format!("http://{}", server.addrs()[0]);
        actix_web::rt::spawn(server.run());
        drive_load(&address).await
    })
}
