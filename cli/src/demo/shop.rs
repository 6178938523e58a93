//! Three handlers, each slow in a common way.

use sqlx::{Result, SqlitePool, query_as, query_scalar};
use tracing::instrument;

/// Looks up each order's customer by itself.
#[instrument(skip(pool))]
pub async fn recent_orders(pool: &SqlitePool, store: i64) -> Result<Vec<(String, i64)>> {
    let newest = "SELECT customer_id, cents FROM orders WHERE store = ? ORDER BY id DESC LIMIT 40";
    let orders: Vec<(i64, i64)> = query_as(newest).bind(store).fetch_all(pool).await?;
    let mut lines = Vec::new();
    for (customer, cents) in orders {
        lines.push((customer_name(pool, customer).await?, cents));
    }
    Ok(lines)
}

#[instrument(skip(pool))]
async fn customer_name(pool: &SqlitePool, id: i64) -> Result<String> {
    query_scalar("SELECT name FROM customers WHERE id = ?").bind(id).fetch_one(pool).await
}

/// Waits for each figure before it asks for the next.
#[instrument(skip(pool))]
pub async fn dashboard(pool: &SqlitePool, store: i64) -> Result<[i64; 3]> {
    let figure = |sql: &'static str| query_scalar(sql).bind(store).fetch_one(pool);
    let sales = figure("SELECT sum(cents) FROM orders WHERE store = ?").await?;
    let refunds = figure("SELECT sum(cents) FROM refunds WHERE store = ?").await?;
    let stars = figure("SELECT sum(stars) FROM reviews WHERE store = ?").await?;
    Ok([sales, refunds, stars])
}

/// Compares every product with every other, on every request.
#[instrument(skip(pool))]
pub async fn catalog(pool: &SqlitePool) -> Result<Vec<Option<usize>>> {
    let names: Vec<String> = query_scalar("SELECT name FROM products").fetch_all(pool).await?;
    Ok(most_similar(&names))
}

#[instrument(skip_all)]
fn most_similar(names: &[String]) -> Vec<Option<usize>> {
    let likeness = |a: &str, b: &str| {
        let pairs = a.as_bytes().windows(2);
        pairs.filter(|pair| b.as_bytes().windows(2).any(|other| other == *pair)).count()
    };
    let nearest = |own: usize| {
        let others = (0..names.len()).filter(|other| *other != own);
        others.max_by_key(|other| likeness(&names[own], &names[*other]))
    };
    std::hint::black_box((0..names.len()).map(nearest).collect())
}
