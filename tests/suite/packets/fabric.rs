//! Azure's network as one router, which does to real packets what the mock's load balancers say.
//!
//! A plain rule translates the destination, and a floating one keeps it. New connections take turns
//! among the members that pass the probe; older ones keep their member and their translation.
//! The tracer says where a rule leads, whether security groups let it through, and who has egress.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use masterlb::mock::{Control, Layout, Machine, State};
use serde_json::Value;

use super::namespace::Namespace;
use super::probe::{Prober, Target};
use crate::support::trace::{CLIENT, Delivery, NEIGHBOUR, Network, Protocol, public_address};

/// Every host's gateway, and the source of what a master sends to a public address.
pub const GATEWAY: &str = "10.240.0.1";
/// Each master's pods have a /24 of this.
pub const POD_NETWORK: &str = "10.244.0.0/16";
const PROBE_EVERY: Duration = Duration::from_millis(250);

pub struct Fabric {
    pub router: Namespace,
    mock: Control,
    masters: Vec<Machine>,
    /// Held while the mock is read, so that an older state never follows a newer one.
    forwarding: Mutex<Forwarding>,
    /// Likewise for the members' health.
    prober: Mutex<Prober>,
}

#[derive(Default)]
struct Forwarding {
    healthy: BTreeSet<Target>,
    ignores_probes: bool,
    script: String,
}

/// A TCP rule, with every member that its traffic may reach.
struct Rule {
    address: Ipv4Addr,
    port: u16,
    members: Vec<Delivery>,
}

impl Fabric {
    /// `client` is on the internet for a public address, and in the network for a private one.
    pub fn start(mock: &Control, client: &Namespace) -> Arc<Self> {
        let router = Namespace::new();
        router.connect("client", GATEWAY, client, CLIENT);
        router.ip(&format!(
            "route add {NEIGHBOUR} dev client
             route add blackhole default"
        ));
        client.ip(&format!(
            "address add {NEIGHBOUR} dev eth0
             route add 10.0.0.0/8 via {GATEWAY} src {NEIGHBOUR}"
        ));
        router.nft(&standing_rules());
        let fabric = Arc::new(Self {
            router,
            mock: mock.clone(),
            masters: mock.layout().masters(),
            forwarding: Mutex::default(),
            prober: Mutex::default(),
        });
        let [on_write, on_probe] = [(); 2].map(|()| Arc::downgrade(&fabric));
        mock.after_write(move |_| on_write.upgrade().iter().for_each(|it| it.follow_mock()));
        thread::spawn(move || keep_probing(on_probe));
        fabric
    }

    /// Takes the place of what was plugged in for this master before.
    pub fn plug_in(&self, index: usize, host: &Namespace, pods: &str) {
        let (device, mark) = (format!("vm{index}"), index + 1);
        let address = self.masters[index].address.to_string();
        if self.router.ip("link show").contains(&format!(" {device}@")) {
            self.router.ip(&format!("link delete {device}"));
        } else {
            (self.router).ip(&format!("rule add fwmark {mark} table {mark}"));
        }
        self.router.connect(&device, GATEWAY, host, &address);
        self.router.ip(&format!(
            "route add {pods} via {address}
             route add default via {address} table {mark}"
        ));
    }

    /// Returns once forwarding reflects the members' health, and the mock, as they are now.
    pub fn probe(&self) {
        let prober = self.prober.lock().unwrap();
        let members = (rules(&self.mock.state()).into_iter()).flat_map(|rule| rule.members);
        let targets = members.filter_map(|to| self.probe_target(&to)).collect();
        let healthy = self.router.within(|| prober.healthy(targets));
        let mut forwarding = self.forwarding.lock().unwrap();
        if !forwarding.ignores_probes {
            forwarding.healthy = healthy;
        }
        drop(forwarding);
        self.follow_mock();
    }

    /// Azure takes ten seconds to notice a member that is down. The probe here may be quicker than any client.
    pub fn ignore_probes(&self) {
        self.forwarding.lock().unwrap().ignores_probes = true;
    }

    fn follow_mock(&self) {
        let mut forwarding = self.forwarding.lock().unwrap();
        let state = self.mock.state();
        let network = Network::read(&state);
        let mut script = "flush chain azure balance\nflush chain azure egress\n".to_owned();
        for mut rule in rules(&state) {
            let is_up = |target| forwarding.healthy.contains(&target);
            (rule.members).retain(|to| self.probe_target(to).is_none_or(is_up));
            script += &self.translate(&rule);
        }
        for (index, master) in self.masters.iter().enumerate() {
            if network.egress(&master.name, Protocol::Tcp).is_none() {
                script += &format!("add rule azure egress iifname vm{index} drop\n");
            }
        }
        if script != forwarding.script {
            self.router.nft(&script);
            forwarding.script = script;
        }
    }

    /// Each member takes its share of the connections that the ones before it have left.
    fn translate(&self, rule: &Rule) -> String {
        let line = |(to, left): (&Delivery, usize)| {
            format!(
                "add rule azure balance ip daddr {} tcp dport {} numgen inc mod {left} == 0 \
                 ct mark set {} dnat to {}:{}\n",
                rule.address,
                rule.port,
                self.index_of(to) + 1,
                to.address,
                to.port
            )
        };
        let left = (1..=rule.members.len()).rev();
        rule.members.iter().zip(left).map(line).collect()
    }

    /// A probe goes to the NIC's address, whatever the rule does.
    fn probe_target(&self, to: &Delivery) -> Option<Target> {
        let address = self.masters[self.index_of(to)].address;
        Some(Target::new(address, to.probe.as_ref()?))
    }

    fn index_of(&self, to: &Delivery) -> usize {
        let is_it = |master: &Machine| master.name == to.vm;
        self.masters.iter().position(is_it).expect("a master")
    }
}

fn keep_probing(fabric: Weak<Fabric>) {
    while fabric.upgrade().map(|fabric| fabric.probe()).is_some() {
        thread::sleep(PROBE_EVERY);
    }
}

/// A connection's mark routes it to its member. A VM cannot pass on a packet that is not its own,
/// except from pod to pod. It reaches a public frontend from another address, but an internal one
/// from its own, and so is lost when it is balanced to itself.
fn standing_rules() -> String {
    let subnet = Layout::SUBNET;
    format!(
        r#"table ip azure {{
            chain balance {{
                type nat hook prerouting priority dstnat
            }}
            chain egress {{
            }}
            chain steer {{
                type filter hook prerouting priority filter
                ct original ip saddr {POD_NETWORK} ct original ip daddr {POD_NETWORK} accept
                ct direction original ct original ip daddr != 10.0.0.0/8 jump egress
                iifname "vm*" ct direction original ip saddr != {subnet} drop
                ct direction original meta mark set ct mark
            }}
            chain outbound {{
                type nat hook postrouting priority srcnat
                iifname "vm*" ct original ip daddr != 10.0.0.0/8 snat to {GATEWAY}
            }}
        }}"#
    )
}

fn rules(state: &State) -> Vec<Rule> {
    let network = Network::read(state);
    let read = |rule: &Value| {
        let address = frontend_address(state, rule)?;
        let port = rule["properties"]["frontendPort"].as_u64()? as u16;
        let client = if address.is_private() {
            NEIGHBOUR
        } else {
            CLIENT
        };
        let members = network.trace(client, &address.to_string(), Protocol::Tcp, port);
        Some(Rule {
            address,
            port,
            members: members.ok()?,
        })
    };
    let balancers = state.list("loadBalancers");
    let lists = balancers
        .iter()
        .map(|lb| &lb["properties"]["loadBalancingRules"]);
    lists
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(read)
        .collect()
}

pub fn frontend_address(state: &State, rule: &Value) -> Option<Ipv4Addr> {
    let frontend = state.get(rule["properties"]["frontendIPConfiguration"]["id"].as_str()?)?;
    let properties = &frontend["properties"];
    match properties["publicIPAddress"]["id"].as_str() {
        Some(id) => public_address(state, id).parse().ok(),
        None => properties["privateIPAddress"].as_str()?.parse().ok(),
    }
}
