//! Nodes and their VMs, as they come, go and break.

use std::collections::BTreeSet;
use std::time::Duration;

use masterlb::mock::Machine;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::World;
use crate::checker::entries::{self, MEMBER_OF};
use crate::history::NodeEvent;

const EXCLUDE: &str = "masterlb.io/exclude";
const DRAIN: &str = "masterlb.io/drain";

#[derive(Default)]
pub struct Machines {
    /// By name.
    pub broken: BTreeSet<String>,
}

impl World {
    pub(super) fn change_machine(&self, number: u8, event: NodeEvent) {
        let machines = self.layout().machines();
        let index = usize::from(number) % machines.len();
        let machine = &machines[index];
        let names = machines.iter().map(|it| it.name.clone());
        let drained = names.filter(|it| self.is_to_be_drained(it)).collect();
        match event {
            // The first master stays, or there would be no cluster.
            NodeEvent::Leave | NodeEvent::Destroy | NodeEvent::ToggleExclusion if index == 0 => {}
            NodeEvent::Join => self.build(machine, index),
            NodeEvent::Leave => self.cluster.delete_node(&machine.name),
            NodeEvent::Destroy => self.destroy(machine),
            NodeEvent::Replace => {
                self.destroy(machine);
                self.build(machine, index);
            }
            NodeEvent::ScaleIn | NodeEvent::ScaleOut => {
                let mut of_set = machines
                    .iter()
                    .skip(1)
                    .filter(|it| it.set_id == machine.set_id);
                if let Some(last) = of_set.next_back().filter(|it| is_instance(it)) {
                    self.resize(last, matches!(event, NodeEvent::ScaleOut));
                }
            }
            NodeEvent::ToggleExclusion => self.toggle_label(machine, EXCLUDE),
            NodeEvent::ToggleDrain => self.toggle_label(machine, DRAIN),
            NodeEvent::Break => _ = self.facts().machines.broken.insert(machine.name.clone()),
            NodeEvent::StopAgent(seconds) => {
                let until = Instant::now() + Duration::from_secs(seconds.into());
                (self.facts().hosts.stopped_until).insert(machine.name.clone(), until);
            }
        }
        self.facts().ledger.note_node_change(drained);
    }

    /// Azure takes no write of a load balancer while a member's NIC is Failed. If it takes none of that
    /// NIC either, nobody can do anything, so that is a fault which must stop with the others.
    pub fn accept_writes_to_failed_nics(&self) {
        let state = self.mock.state();
        for machine in self.layout().machines() {
            let nic = state.get(&machine.nic_id);
            let has_failed =
                (nic.iter()).any(|it| it["properties"]["provisioningState"] == "Failed");
            let is_member = entries::of(nic).keys().any(|it| it.contains(MEMBER_OF));
            let broken = &mut self.facts().machines.broken;
            if broken.contains(&machine.name) && has_failed && is_member {
                broken.remove(&machine.name);
            }
        }
    }

    fn toggle_label(&self, machine: &Machine, label: &str) {
        if self.node(&machine.name).is_some() {
            self.cluster.edit_node(&machine.name, |node| {
                let value = &mut node["metadata"]["labels"][label];
                *value = json!(value.is_null().then_some("true"));
            })
        }
    }

    pub fn is_to_be_drained(&self, name: &str) -> bool {
        self.node(name)
            .is_some_and(|node| node["metadata"]["labels"][DRAIN].is_string())
    }

    pub fn node(&self, name: &str) -> Option<Value> {
        let mut nodes = self.cluster.nodes().into_iter();
        nodes.find(|node| node["metadata"]["name"] == name)
    }

    /// Whether its operator wants Services to reach the machine.
    pub fn should_serve(&self, name: &str) -> bool {
        (self.node(name)).is_some_and(|node| node["metadata"]["labels"][EXCLUDE].is_null())
    }

    /// An instance of a uniform scale set is only reimaged.
    fn destroy(&self, machine: &Machine) {
        self.cluster.delete_node(&machine.name);
        self.facts().hosts.wipe(&machine.name);
        if !is_instance(machine) && self.mock.state().get(&machine.vm_id).is_some() {
            self.mock.delete(&machine.vm_id).unwrap();
            self.mock.delete(&machine.nic_id).unwrap();
            let facts = &mut *self.facts();
            facts.machines.broken.remove(&machine.name);
            facts.ledger.note_disturbance();
        }
    }

    /// Makes or deletes the last instance of a scale set.
    fn resize(&self, last: &Machine, is_wanted: bool) {
        if self.mock.state().get(&last.vm_id).is_some() == is_wanted {
            return;
        }
        if is_wanted {
            // The NIC comes first, so that the instance has the address that its Node will show.
            let mut resources = self.layout().resources().into_iter();
            let (id, body) = resources.find(|(id, _)| *id == last.nic_id).unwrap();
            if self.mock.put(&id, body).is_err() {
                return self.note("Azure refuses the new instance");
            }
        } else {
            self.destroy(last);
            self.mock.delete(&last.vm_id).unwrap();
            self.facts().machines.broken.remove(&last.name);
        }
        let resize = |set: &mut Value| {
            let capacity = set["sku"]["capacity"].as_i64().unwrap();
            set["sku"]["capacity"] = json!(capacity + if is_wanted { 1 } else { -1 });
        };
        self.mock
            .edit(last.set_id.as_ref().unwrap(), resize)
            .unwrap();
        self.facts().ledger.note_disturbance();
    }

    fn build(&self, machine: &Machine, index: usize) {
        if is_instance(machine) {
            self.resize(machine, true);
            if self.mock.state().get(&machine.vm_id).is_none() {
                return;
            }
        } else if self.mock.state().get(&machine.vm_id).is_none() {
            for (id, body) in self.layout().resources() {
                let is_its = id == machine.nic_id || id == machine.vm_id;
                // Azure may refuse, as when the NIC would be in two load balancers of a kind.
                if is_its && self.mock.put(&id, body).is_err() {
                    return self.note("Azure refuses the new machine");
                }
            }
            self.facts().ledger.note_disturbance();
        }
        if self.node(&machine.name).is_none() {
            self.cluster.put(self.layout().nodes().swap_remove(index));
        }
    }
}

fn is_instance(machine: &Machine) -> bool {
    machine.vm_id.contains("/virtualMachineScaleSets/")
}
