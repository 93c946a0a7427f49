//! `masterlb nodes prepare`

use clap::ArgGroup;
use clap::builder::BoolishValueParser;

use super::connect::connect_to;
use super::{Outcome, Reporting};
use crate::audit::report::{Action, ChangeReport};
use crate::audit::{Report, preparation};
use crate::cluster::{Cluster, Extent};
use crate::config::KubeFlags;
use crate::model::command::Aim;
use crate::model::{Code, Node, Object, Severity};
use crate::plan::nodes::{NodeEdit, Preparation};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Take the master taints or the role and exclusion labels off the masters, or put them back
    Prepare(Args),
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true))]
pub(super) struct Args {
    /// Remove the master taints, so that any pod can run on the masters
    #[arg(long, env = "MASTERLB_UNTAINT", group = "what", value_parser = BoolishValueParser::new())]
    untaint: bool,
    /// Remove the role labels and the exclusion label, for which the stock provider skips masters
    #[arg(long, env = "MASTERLB_UNLABEL", group = "what", value_parser = BoolishValueParser::new())]
    unlabel: bool,
    /// Put back what was removed; with --untaint or --unlabel, only that
    #[arg(long, env = "MASTERLB_UNDO", group = "what", value_parser = BoolishValueParser::new())]
    undo: bool,
    /// Remove the labels even if a DaemonSet selects masters by them
    #[arg(long, env = "MASTERLB_FORCE", value_parser = BoolishValueParser::new())]
    force: bool,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    kube: KubeFlags,
}

pub(super) async fn run(Command::Prepare(args): Command) -> Outcome {
    let is_all = args.undo && !args.unlabel && !args.untaint;
    let wish = Preparation {
        labels: args.unlabel || is_all,
        taints: args.untaint || is_all,
        undo: args.undo,
    };
    let cluster = connect_to(&args.kube).await?;
    let state = cluster.read().await?;
    let masters: Vec<&Node> = state
        .nodes
        .iter()
        .filter(|node| node.is_master(&state))
        .collect();
    if masters.is_empty() {
        return Err("no Node has a role label, a master taint, or an address of the API".into());
    }
    let (mut edits, mut findings) = (Vec::new(), Vec::new());
    for master in masters {
        match wish.plan(master) {
            Ok(edit) => edits.extend(edit.map(|edit| (master, edit))),
            Err(problem) => findings.push(problem.error(Object::Node(master.name.clone()))),
        }
    }
    let survey = match wish.labels && !wish.undo {
        true => cluster.survey(&Extent::Everything).await,
        false => Default::default(),
    };
    let cautions = preparation::findings(&edits, &survey, args.force);
    if cautions
        .iter()
        .any(|finding| finding.severity == Severity::Error)
    {
        edits.clear();
    }
    findings.extend(cautions);

    let mut changes = Vec::new();
    for (Node { name, .. }, edit) in edits {
        let made = match args.reporting.dry_run {
            true => Ok(Some(edit)),
            false => cluster.edit_node(name, |node| wish.plan(node).ok()?).await,
        };
        match made {
            Ok(edit) => changes.extend(edit.map(|edit| change(name, edit))),
            Err(error) => findings.push(
                error
                    .problem(Code::WriteFailed)
                    .error(Object::Node(name.clone())),
            ),
        }
    }
    let mut report = Report::without_pass(args.reporting.dry_run, findings, changes);
    report.aim(&Aim {
        kubernetes: args.kube.given(),
        ..Aim::default()
    });
    args.reporting.print(&report)
}

fn change(node: &str, edit: NodeEdit) -> ChangeReport {
    ChangeReport {
        action: Action::Update,
        resource: Object::Node(node.to_owned()).to_string(),
        summary: edit.details.join("; "),
        details: edit.details,
        title: format!("Node {node}"),
    }
}
