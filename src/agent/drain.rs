//! The wait between the order to withdraw an address and its removal. The load balancer still
//! delivers the flows that were opened while the rule floated, and their requests should end first.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::time::Instant;

const DRAIN: Duration = Duration::from_secs(5);

/// When each began. Not stored: after a restart, a drain starts again.
#[derive(Default)]
pub struct Drains(BTreeMap<Ipv4Addr, Instant>);

impl Drains {
    /// Drains just the `withdrawn`, which cancels any other. Returns those whose time is up.
    pub fn advance(&mut self, withdrawn: &[Ipv4Addr], now: Instant) -> Vec<Ipv4Addr> {
        self.0.retain(|address, _| withdrawn.contains(address));
        let is_over = |address: &Ipv4Addr| {
            let began = self.0.entry(*address).or_insert_with(|| {
                tracing::info!("draining {address}");
                now
            });
            now.duration_since(*began) >= DRAIN
        };
        withdrawn.iter().copied().filter(is_over).collect()
    }

    pub fn contains(&self, address: Ipv4Addr) -> bool {
        self.0.contains_key(&address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 7);
    const SECOND: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 100);

    #[test]
    fn each_address_drains_from_its_own_order_and_stays_due_until_it_has_gone() {
        let (mut drains, start) = (Drains::default(), Instant::now());
        assert!(drains.advance(&[FIRST], start).is_empty());
        assert!(drains.contains(FIRST) && !drains.contains(SECOND));
        let both = [FIRST, SECOND];
        assert!(drains.advance(&both, start + DRAIN / 2).is_empty());
        assert_eq!(drains.advance(&both, start + DRAIN), [FIRST]);
        assert_eq!(drains.advance(&both, start + DRAIN * 2), both);
    }

    #[test]
    fn a_cancelled_drain_removes_nothing_and_does_not_shorten_the_next() {
        let (mut drains, start) = (Drains::default(), Instant::now());
        drains.advance(&[FIRST], start);
        assert!(drains.advance(&[], start + DRAIN).is_empty());
        assert!(!drains.contains(FIRST));
        assert!(drains.advance(&[FIRST], start + DRAIN * 2).is_empty());
        assert_eq!(drains.advance(&[FIRST], start + DRAIN * 3), [FIRST]);
    }
}
