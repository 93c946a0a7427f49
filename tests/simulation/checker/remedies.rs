//! Promise 14: no remedy makes things worse.

use masterlb::mock::State;

use super::services::{name, reached};
use super::{Verdict, require};
use crate::world::{World, shown};

impl World {
    pub fn check_remedy(&self, before: &State, after: &State) -> Verdict {
        let exists = |name: &str| self.has_vm(before, name);
        let (before, after) = (self.network(before), self.network(after));
        for service in self.cluster.services().into_iter().map(shown) {
            let (old, new) = (reached(&before, &service), reached(&after, &service));
            require(old.is_err() || new.is_ok(), || {
                format!("Promise 14: a remedy stops {}: {new:?}", name(&service))
            })?;
        }
        let facts = self.facts();
        let (ledger, hosts) = (&facts.ledger, &facts.hosts);
        (ledger.check_endpoints((&before, hosts), (&after, hosts)))
            .and_then(|()| ledger.egress.check(&before, &after, exists))
            .map_err(|harm| format!("Promise 14: a remedy breaks {harm}"))
    }
}
