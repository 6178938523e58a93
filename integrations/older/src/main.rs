//! A job without spans. Without its `profile` feature, the profiler is not compiled at all.

use sqlx::postgres::PgPoolOptions;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    env_logger::init();
    #[cfg(feature = "profile")]
    if !std::env::args().any(|argument| argument == "before") {
        use tracing_subscriber::prelude::*;
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(spanscope::layer()),
        )?;
    }
    let pool = PgPoolOptions::new().connect(&std::env::var("POSTGRES_URL")?).await?;
    for pet in 0..12i64 {
        sqlx::query("SELECT $1::bigint AS pet, 'hunter2' AS owner")
            .bind(pet)
            .fetch_all(&pool)
            .await?;
        log::info!("from log: {pet}");
        tracing::warn!("from tracing: {pet}");
    }
    Ok(())
}
