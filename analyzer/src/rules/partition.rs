//! Groups items by joining pairs of them (union-find).

/// Items are known by their index.
pub(super) struct Partition {
    /// For each item, an earlier one of its group. The first of a group links to itself.
    links: Vec<usize>,
}

impl Partition {
    pub fn new(items: usize) -> Self {
        Self { links: (0..items).collect() }
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.first(a), self.first(b));
        self.links[a.max(b)] = a.min(b);
    }

    fn first(&mut self, mut item: usize) -> usize {
        while self.links[item] != item {
            self.links[item] = self.links[self.links[item]];
            item = self.links[item];
        }
        item
    }

    /// The groups, each in the items' order.
    pub fn split<T>(mut self, items: Vec<T>) -> Vec<Vec<T>> {
        let mut groups: Vec<Vec<T>> = items.iter().map(|_| Vec::new()).collect();
        items.into_iter().enumerate().for_each(|(at, item)| groups[self.first(at)].push(item));
        groups.retain(|group| !group.is_empty());
        groups
    }
}
