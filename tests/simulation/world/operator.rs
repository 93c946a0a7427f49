//! An operator who runs the commands that a finding prints.

use masterlb::audit::Report;
use masterlb::model::{Code, Severity};
use serde_json::Value;

use super::World;
use crate::checker::entries::{items, text};

impl World {
    /// Whether a Service asks for the shared address while a vanished Service's unmarked frontend has it.
    /// Promise 1 forbids masterlb to take it from there, so only the operator can get that Service served.
    pub fn is_abandoned_address_wanted(&self) -> bool {
        let lbs = self.mock.state().list("loadBalancers");
        let frontends =
            (lbs.iter()).flat_map(|it| items(&it["properties"]["frontendIPConfigurations"]));
        let mut abandoned = frontends.filter(|it| self.facts().ledger.is_abandoned(text(it, "id")));
        let specs = self.facts().specs.clone();
        abandoned.any(|frontend| specs.values().any(|spec| self.asks_for(spec, frontend)))
    }

    /// masterlb may not delete entries without its mark, so it says how to. Only those of a Service
    /// that went past its finalizer are deleted here: any other leftover is a fault.
    /// Says whether there was anything to run.
    pub fn delete_abandoned(&self, report: &Report) -> bool {
        let findings = report.findings.iter().filter(|it| {
            it.code == Code::OrphanedResource
                && it.severity == Severity::Note
                && self.facts().ledger.is_abandoned(&it.object)
        });
        let steps = Vec::from_iter(findings.filter_map(|it| it.steps.steps.first()));
        for step in &steps {
            let before = self.mock.state();
            let links = before.list("privateLinkServices").into_iter();
            for link in links.filter(|it| step.lead.contains(text(it, "name"))) {
                _ = self.mock.delete(text(&link, "id"));
            }
            for command in step.commands.iter().map(ToString::to_string) {
                self.note(format_args!("The operator runs {command}"));
                let words = shlex::split(&command).unwrap();
                if step.lead.contains("take scale set") {
                    self.take_scale_sets_out_of(words.last().unwrap());
                }
                self.run_deletion(&words);
            }
            self.judge(self.check_remedy(&before, &self.mock.state()));
            self.facts().ledger.note_clean_up();
        }
        !steps.is_empty()
    }

    /// Their models and their instances.
    fn take_scale_sets_out_of(&self, lb: &str) {
        let machines = self.layout().machines().into_iter();
        let of_sets = machines.filter(|it| it.vm_id.contains("/virtualMachineScaleSets/"));
        let sets = self
            .mock
            .state()
            .list("virtualMachineScaleSets")
            .into_iter();
        let models = sets.map(|it| text(&it, "id").to_owned());
        for id in of_sets.map(|it| it.vm_id).chain(models) {
            _ = self
                .mock
                .edit(&id, |it| drop_pools(it, &format!("{lb}/").to_lowercase()));
        }
    }

    /// Azure refuses one that comes too early, and the next report prints it again.
    fn run_deletion(&self, words: &[String]) {
        let option = |name: &str| {
            let mut pairs = words.windows(2);
            pairs.find(|it| it[0] == name).map(|it| it[1].as_str())
        };
        let verb = words.iter().take_while(|it| !it.starts_with("--"));
        let verb = Vec::from_iter(verb.map(String::as_str)).join(" ");
        let (collection, parent, array) = match verb.as_str() {
            "az network lb delete" | "az network public-ip delete" => {
                _ = self.mock.delete(option("--ids").unwrap());
                return;
            }
            "az network lb rule delete" => ("loadBalancers", "--lb-name", "loadBalancingRules"),
            "az network lb probe delete" => ("loadBalancers", "--lb-name", "probes"),
            "az network lb frontend-ip delete" => {
                ("loadBalancers", "--lb-name", "frontendIPConfigurations")
            }
            "az network nsg rule delete" => {
                ("networkSecurityGroups", "--nsg-name", "securityRules")
            }
            other => panic!("the operator does not know `{other}`"),
        };
        let group = format!("/resourceGroups/{}/", option("--resource-group").unwrap());
        let is_named = |it: &Value| {
            text(it, "id").contains(&group) && Some(text(it, "name")) == option(parent)
        };
        if let Some(resource) = self
            .mock
            .state()
            .list(collection)
            .into_iter()
            .find(is_named)
        {
            _ = self.mock.edit(text(&resource, "id"), |it| {
                let entries = it["properties"][array].as_array_mut().unwrap();
                entries.retain(|it| Some(text(it, "name")) != option("--name"));
            });
        }
    }
}

fn drop_pools(part: &mut Value, prefix: &str) {
    match part {
        Value::Object(fields) => fields.values_mut().for_each(|it| drop_pools(it, prefix)),
        Value::Array(items) => {
            items.retain(|it| !text(it, "id").to_lowercase().starts_with(prefix));
            items.iter_mut().for_each(|it| drop_pools(it, prefix));
        }
        _ => {}
    }
}
