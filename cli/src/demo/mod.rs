//! The demo's workload: a few clients that keep a small shop busy.

mod shop;

use std::time::{Duration, Instant};

use anyhow::Result;
use spanscope::scheduled;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use tokio::task::JoinSet;
use tracing::subscriber::set_global_default;
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

const CLIENTS: u32 = 3;
const DURATION: Duration = Duration::from_millis(1_500);

pub fn load_test() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let database =
        SqliteConnectOptions::new().filename(folder.path().join("shop.db")).create_if_missing(true);
    tokio::runtime::Runtime::new()?.block_on(async {
        let pool = SqlitePoolOptions::new().connect_with(database).await?;
        sqlx::raw_sql(include_str!("shop.sql")).execute(&pool).await?;

        set_global_default(tracing_subscriber::registry().with(spanscope::layer()))?;
        let clients: JoinSet<_> = (0..CLIENTS).map(|client| visit(pool.clone(), client)).collect();
        clients.join_all().await.into_iter().try_for_each(|result| result)?;
        pool.close().await;
        Ok(())
    })
}

async fn visit(pool: SqlitePool, client: u32) -> sqlx::Result<()> {
    let request = |route| {
        info_span!("request", otel.kind = "server", http.request.method = "GET", http.route = route)
    };
    let start = Instant::now();
    for visit in (0..).take_while(|_| start.elapsed() < DURATION) {
        let store = i64::from((client + visit) % 10);
        scheduled(shop::recent_orders(&pool, store)).instrument(request("/orders")).await?;
        scheduled(shop::dashboard(&pool, store)).instrument(request("/dashboard")).await?;
        scheduled(shop::catalog(&pool)).instrument(request("/catalog")).await?;
    }
    Ok(())
}
