//! Adapters for libraries that emit too little by themselves. Each only describes its calls.

#[cfg(feature = "diesel")]
pub mod diesel;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "rusqlite")]
pub mod rusqlite;
#[cfg(any(
    feature = "diesel",
    feature = "redis",
    feature = "rusqlite",
    feature = "tokio-postgres"
))]
mod timer;
#[cfg(feature = "tokio-postgres")]
pub mod tokio_postgres;
#[cfg(feature = "tower")]
pub mod tower;
