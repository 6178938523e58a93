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
        tokio::task::yield_now().await;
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
}

pub async fn run() -> anyhow::Result<()> {
    Owners.load(crate::SECRET).await;
    Owners.save().await;
    Ok(())
}
