//! How much Azure lets one resource hold.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::arm::{Nic, Sku};
use super::{AzureState, ResourceId};

/// Load-balancing, NAT and outbound rules, over all its IP configurations.
pub const RULES_PER_NIC: usize = 300;
pub const SECURITY_RULES: usize = 1000;
/// Among the sources of one security group's rules, and likewise among their destinations.
pub const SECURITY_ADDRESSES: usize = 4000;
pub const SECURITY_PRIORITIES: RangeInclusive<u16> = 100..=4096;
/// The length of a tag's value.
pub const LONGEST_TAG: usize = 256;

pub fn frontends(sku: Sku) -> usize {
    match sku {
        Sku::Standard => 600,
        Sku::Basic => 200,
    }
}

/// Load-balancing and NAT rules of one load balancer.
pub fn rules(sku: Sku) -> usize {
    match sku {
        Sku::Standard => 1500,
        Sku::Basic => 250,
    }
}

/// Whether going from one count to the other breaks the limit. A resource that is past it already
/// shows that Azure has raised it.
pub fn is_crossed(limit: usize, before: usize, after: usize) -> bool {
    before <= limit && after > limit
}

/// All that counts towards [`RULES_PER_NIC`].
pub fn rules_reaching(azure: &AzureState, nic: &Nic) -> usize {
    let pools: BTreeSet<&ResourceId> = nic.pools().collect();
    let on_pool = |pool: &ResourceId| Some(azure.load_balancer(pool)?.rules_on(pool).count());
    pools.into_iter().filter_map(on_pool).sum::<usize>() + translations_reaching(azure, nic)
}

/// The NAT and outbound rules among those.
pub fn translations_reaching(azure: &AzureState, nic: &Nic) -> usize {
    let pools: BTreeSet<&ResourceId> = nic.pools().collect();
    let on_pool = |pool: &ResourceId| {
        let lb = azure.load_balancer(pool)?;
        let nat = lb.nat_rules.iter().map(|rule| &rule.pool);
        let used = nat.chain(lb.outbound_rules.iter().map(|rule| &rule.pool));
        Some(used.filter(|used| used.as_ref() == Some(pool)).count())
    };
    let own_nat = nic.ip_configs.iter().map(|config| config.nat_rules.len());
    pools.into_iter().filter_map(on_pool).chain(own_nat).sum()
}
