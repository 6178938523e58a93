//! `instrument_all` beside the attributes that it may meet.

use async_trait::async_trait;

#[async_trait]
trait Store {
    async fn load(&self, secret: &str) -> usize;
    async fn save(&self);
}

struct Pets;
struct Owners;

#[spanscope::instrument_all]
#[async_trait]
impl Store for Pets {
    async fn load(&self, secret: &str) -> usize {
        pause().await; // awaited in a trait
        helpers::count(secret) + helpers::ONE
    }

    #[tracing::instrument(name = "named_by_hand", skip_all)]
    async fn save(&self) {}
}

#[async_trait]
#[spanscope::instrument_all]
impl Store for Owners {
    async fn load(&self, secret: &str) -> usize {
        tokio::task::yield_now().await;
        Pets.load(secret).await
    }

    async fn save(&self) {
        Pets.save().await;
    }
}

#[spanscope::instrument_all]
mod helpers {
    pub const ONE: usize = one();

    const fn one() -> usize {
        1
    }

    pub fn count(text: &str) -> usize {
        text.len()
    }

    /// Its result needs a coercion, and its type has no name.
    pub async fn parse(text: &str) -> Result<impl Copy + use<>, Box<dyn std::error::Error>> {
        super::pause().await; // awaited in a function
        if text.is_empty() {
            return Err(Box::new(std::fmt::Error));
        }
        Ok(text.parse::<u8>()?)
    }
}

async fn pause() {
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
}

pub async fn run() -> anyhow::Result<()> {
    Owners.load(crate::SECRET).await;
    Owners.save().await;
    anyhow::ensure!(helpers::parse("7").await.is_ok());
    Ok(())
}
