//! One example for each library. Each makes three requests with a loop of calls that carry a
//! secret, and then one call that fails.

mod attribute;
mod databases;
mod random;
mod remote;
mod servers;
mod subscribers;

use anyhow::{Context, Result, bail};
use tracing::{Instrument, info_span};

const SECRET: &str = "hunter2swordfish";
const REQUESTS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let name = std::env::args().nth(1).context("usage: example NAME")?;
    if let Some(shape) = name.strip_prefix("subscriber-") {
        return subscribers::run(shape).await;
    }
    if name == "random" {
        return random::run().await;
    }
    spanscope::init();
    match name.as_str() {
        "sqlx" => databases::sqlx().await,
        "sea-orm" => databases::sea_orm().await,
        "diesel" => databases::diesel().await,
        "diesel-async" => databases::diesel_async().await,
        "rusqlite" => databases::rusqlite().await,
        "tokio-postgres" => databases::tokio_postgres().await,
        "redis" => remote::redis().await,
        "reqwest-tracing" => remote::reqwest().await,
        "tonic" => remote::tonic().await,
        "by-hand" => remote::by_hand().await,
        "trace-layer" | "server-layer" | "home-made" => servers::axum(&name).await,
        "actix" => tokio::task::spawn_blocking(servers::actix).await?,
        "attribute" => attribute::run().await,
        _ => bail!("no such example"),
    }
}

fn url(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set; use scripts/with-servers"))
}

/// `call` is told its number, or `None` when it is to fail. The benchmark sets `CALLS`, and reads
/// the CPU time per call.
async fn exercise(mut call: impl AsyncFnMut(Option<i64>) -> Result<()>) -> Result<()> {
    let calls: i64 = std::env::var("CALLS").map_or(Ok(12), |calls| calls.parse())?;
    let cpu = || {
        std::time::Duration::try_from(rustix::time::clock_gettime(
            rustix::time::ClockId::ProcessCPUTime,
        ))
    };
    if std::env::var_os("CALLS").is_some() {
        // The caller is looked up once, and that is no cost of each call.
        call(Some(0)).instrument(info_span!("warm_up")).await?;
        std::thread::sleep(std::time::Duration::from_millis(600));
    }
    let before = cpu()?;
    for _ in 0..REQUESTS {
        let request = async {
            for number in 0..calls {
                call(Some(number)).await?;
            }
            anyhow::Ok(())
        };
        request.instrument(info_span!("list_pets")).await?;
    }
    println!("cpu_ns {}", (cpu()? - before).as_nanos() / (calls as u128 * REQUESTS as u128));
    anyhow::ensure!(
        call(None).instrument(info_span!("failing")).await.is_err(),
        "the call did not fail"
    );
    Ok(())
}
