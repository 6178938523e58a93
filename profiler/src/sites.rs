//! What is worked out once for each place in the code that makes spans.

use std::sync::{Mutex, OnceLock};

use spanscope_format::{SiteId, is_own_code};
use tracing::Metadata;

use crate::fields::{FieldPolicy, FieldUse};
use crate::lock;

const CHAINS: usize = 1024;

pub(crate) type Source = &'static Metadata<'static>;

pub(crate) struct Site {
    source: Source,
    pub id: SiteId,
    pub is_own_code: bool,
    /// By each field's index.
    pub fields: Box<[FieldUse]>,
    next: Link,
}

type Link = OnceLock<Box<Site>>;

/// Chains only grow at their ends, so they are read without a lock.
pub(crate) struct Sites {
    chains: Box<[Link; CHAINS]>,
    by_id: Mutex<Vec<Source>>,
    policy: FieldPolicy,
}

impl Sites {
    pub fn new(policy: FieldPolicy) -> Self {
        let chains = Box::new([const { Link::new() }; CHAINS]);
        Self { chains, by_id: Mutex::default(), policy }
    }

    #[inline]
    pub fn get(&self, source: Source) -> &Site {
        let place = std::ptr::from_ref(source).addr() / size_of::<Metadata<'_>>();
        let mut link = &self.chains[place % CHAINS];
        loop {
            let site = link.get_or_init(|| self.describe(source));
            if std::ptr::eq(site.source, source) {
                return site;
            }
            link = &site.next;
        }
    }

    pub fn source_of(&self, id: SiteId) -> Source {
        lock(&self.by_id)[id.0 as usize]
    }

    #[cold]
    fn describe(&self, source: Source) -> Box<Site> {
        let mut by_id = lock(&self.by_id);
        by_id.push(source);
        Box::new(Site {
            source,
            id: SiteId(by_id.len() as u32 - 1),
            is_own_code: source.file().is_some_and(is_own_code),
            fields: self.policy.uses(source.fields()),
            next: Link::new(),
        })
    }
}
