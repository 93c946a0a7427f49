//! The manual keeps step with the code.

use masterlb::model::Code;

#[test]
fn every_finding_code_has_a_heading_and_every_heading_a_code() {
    let manual = include_str!("../../docs/findings.md");
    let headings: Vec<&str> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .collect();
    let codes: Vec<String> = Code::ALL.iter().map(Code::to_string).collect();
    assert_eq!(headings, codes);
}
