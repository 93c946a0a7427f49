//! A report for people, in the manner of `terraform plan`.

use textwrap::{Options, WordSplitter};

use crate::audit::Report;
use crate::audit::report::{Action, ChangeReport, FindingReport, ServiceReport, Verdict};
use crate::model::finding::list;
use crate::model::{Owner, Severity};

const WIDTH: usize = 100;

pub fn render(report: &Report) -> String {
    let changes = if report.dry_run {
        "Plan"
    } else {
        "Changes made"
    };
    let sections = [
        ("Services", services(&report.services)),
        (
            "Findings",
            report.findings.iter().flat_map(finding).collect(),
        ),
        (changes, report.changes.iter().flat_map(change).collect()),
    ];
    let mut lines = Vec::new();
    for (heading, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        lines.push(heading.to_owned());
        lines.extend(body);
        lines.push(String::new());
    }
    lines.push(conclusion(report));
    lines
        .iter()
        .map(|line| printable(line.trim_end()) + "\n")
        .collect()
}

/// Names and Azure's messages are other people's text, and must not move the cursor or forge a line.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escape = |c: char| {
        if c.is_control() || reorders(c) {
            c.escape_unicode().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

fn services(services: &[ServiceReport]) -> Vec<String> {
    let row = |service: &ServiceReport| {
        let (state, nodes) = match service.owner {
            Owner::Other => ("-", "of another class".to_owned()),
            _ if service.reachable => ("up", list(&service.backends)),
            _ => ("DOWN", "reaches no node".to_owned()),
        };
        let address = if service.addresses.is_empty() {
            "no address".to_owned()
        } else {
            list(&service.addresses)
        };
        let whose = if service.owner == Owner::Stock {
            " (stock provider)"
        } else {
            ""
        };
        [
            state.to_owned(),
            format!("{}/{}", service.namespace, service.name),
            address,
            nodes + whose,
        ]
    };
    let rows: Vec<[String; 4]> = services.iter().map(row).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].len())
            .max()
            .unwrap_or_default()
    };
    let (first, second, third) = (width(0), width(1), width(2));
    let line = |[state, name, address, nodes]: &[String; 4]| {
        format!("  {state:first$}  {name:second$}  {address:third$}  {nodes}")
    };
    rows.iter().map(line).collect()
}

fn finding(finding: &FindingReport) -> Vec<String> {
    let severity = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    };
    // A resource's ID says most at its end.
    let object = finding
        .object
        .split_once("/providers/")
        .and_then(|(_, rest)| rest.split_once('/'));
    let object = object.map_or(finding.object.as_str(), |(_, short)| short);
    let fixed = if finding.fixed_by_plan {
        " (the plan fixes this)"
    } else {
        ""
    };
    let mut lines = vec![format!("  {severity} {}: {object}{fixed}", finding.code)];
    lines.extend(wrap(&finding.message));
    let is_command = ["kubectl ", "az "]
        .iter()
        .any(|program| finding.remedy.starts_with(program));
    let remedy = format!("What to do: {}", finding.remedy);
    match (finding.fixed_by_plan, is_command) {
        (true, _) => {}
        (false, true) => lines.push(format!("    {remedy}")),
        (false, false) => lines.extend(wrap(&remedy)),
    }
    lines
}

fn wrap(text: &str) -> Vec<String> {
    let options = Options::new(WIDTH)
        .initial_indent("    ")
        .subsequent_indent("    ");
    let options = options
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text), options)
        .into_iter()
        .map(Into::into)
        .collect()
}

pub fn headline(change: &ChangeReport) -> String {
    let sign = match change.action {
        Action::Create => '+',
        Action::Update => '~',
        Action::Delete => '-',
    };
    format!("{sign} {}", change.title)
}

fn change(change: &ChangeReport) -> impl Iterator<Item = String> {
    let details = change
        .details
        .iter()
        .map(|detail| format!("      {detail}"));
    std::iter::once(format!("  {}", headline(change))).chain(details)
}

pub fn conclusion(report: &Report) -> String {
    let count = |action| {
        report
            .changes
            .iter()
            .filter(|change| change.action == action)
            .count()
    };
    let (added, changed, destroyed) = (
        count(Action::Create),
        count(Action::Update),
        count(Action::Delete),
    );
    let tally = match (report.changes.is_empty(), report.dry_run) {
        (true, _) if !report.complete => "",
        (true, _) => "No changes. ",
        (false, true) => {
            &format!("Plan: {added} to add, {changed} to change, {destroyed} to destroy. ")
        }
        (false, false) => {
            &format!("Done: {added} added, {changed} changed, {destroyed} destroyed. ")
        }
    };
    let verdict = match report.verdict() {
        Verdict::Failed if !report.complete => "This report is incomplete: see the errors above.",
        Verdict::Failed => "Not everything could be written: see the errors above.",
        Verdict::NeedsPerson => "Some errors need a person: see above.",
        Verdict::ChangesPending => "Nothing was written.",
        Verdict::Converged if report.services.is_empty() => {
            "The cluster has no LoadBalancer Services."
        }
        Verdict::Converged => "Converged.",
    };
    format!("{tally}{verdict}")
}
