//! Tells which services of two runs are the same, and names endpoints so that services stay apart.
//!
//! A name alone cannot tell. A service may be named after its capture's file or its executable, and
//! older reports name none for native captures.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::identity;
use crate::report::Baseline;

/// The name of a service, if it has one.
type Name<'a> = Option<&'a str>;

/// The identities of the endpoints of each service in a run.
type Routes<'a> = HashMap<Name<'a>, HashSet<String>>;

/// The services of two runs.
pub(super) struct Services<'a> {
    /// Different names that stand for one service, each pair in both orders.
    aliases: HashSet<(Name<'a>, Name<'a>)>,
}

impl<'a> Services<'a> {
    /// Only a name that the other run lacks can be an alias. Two such names are one renamed service
    /// if each has more routes in common with the other than with any third. Failing that, a name
    /// stands for what the other run has without a name.
    pub fn new(one: &'a Baseline, other: &'a Baseline) -> Self {
        let (one, other) = (routes(one), routes(other));
        let mut aliases = HashSet::default();
        for (here, there) in [(&one, &other), (&other, &one)] {
            for name in here.keys().copied().filter(|name| is_unmatched(*name, there)) {
                let alias = closest(name, here, there)
                    .filter(|alias| closest(Some(alias), there, here) == name);
                aliases.extend([(name, alias), (alias, name)]);
            }
        }
        Self { aliases }
    }

    /// Whether a service of one run is a service of the other, in either order.
    pub fn are_same(&self, one: &Option<Arc<str>>, other: &Option<Arc<str>>) -> bool {
        one == other || self.aliases.contains(&(one.as_deref(), other.as_deref()))
    }
}

fn routes(run: &Baseline) -> Routes<'_> {
    let mut routes = Routes::default();
    for endpoint in &run.endpoints {
        routes.entry(endpoint.service.as_deref()).or_default().insert(identity(&endpoint.name));
    }
    routes
}

fn is_unmatched(name: Name<'_>, other_run: &Routes<'_>) -> bool {
    name.is_some() && !other_run.contains_key(&name)
}

/// The service in `there`, unmatched or without a name, that has most routes in common with `name`
/// in `here`. A tie gives no name.
fn closest<'a>(name: Name<'a>, here: &Routes<'a>, there: &Routes<'a>) -> Name<'a> {
    let unmatched =
        there.iter().filter(|(other, _)| other.is_none() || is_unmatched(**other, here));
    let common =
        unmatched.map(|(other, routes)| (routes.intersection(&here[&name]).count(), *other));
    let mut common = Vec::from_iter(common.filter(|(count, _)| *count > 0));
    common.sort_unstable();
    match common[..] {
        [.., (second, _), (most, _)] if second == most => None,
        _ => common.last()?.1,
    }
}

/// Names the endpoints of one run for a reader.
pub(super) struct Labels<'a> {
    /// The names that several services have.
    shared: HashSet<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(run: &'a Baseline) -> Self {
        let mut first_service = HashMap::default();
        let later = run
            .endpoints
            .iter()
            .filter(|it| *first_service.entry(&it.name).or_insert(&it.service) != &it.service);
        Self { shared: later.map(|it| &*it.name).collect() }
    }

    /// An endpoint's name, with its service if another service has that name too.
    pub fn of(&self, name: &str, service: &Option<Arc<str>>) -> String {
        match service {
            Some(service) if self.shared.contains(name) => format!("{name} ({service})"),
            _ => name.to_owned(),
        }
    }
}
