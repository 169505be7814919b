//! A verdict for people: one line a pool, then only what is wrong, grouped by cause.

mod faults;
mod needs;

use std::collections::{BTreeMap, BTreeSet};

use poolproof_engine::config::Level;
use poolproof_engine::verdict::{Decision, Finding, Report, Verdict};
use poolproof_engine::verify::Rejection;
use poolproof_evidence::NodeName;
use poolproof_evidence::syntax::{hostlist, wording};

use super::{Page, Tone};

/// How many examples of one fault are shown. The JSON has them all.
const EXAMPLES: usize = 3;

pub(crate) fn write(page: &mut Page, report: &Report) {
    for verdict in &report.verdicts {
        write_headline(page, verdict);
    }
    for verdict in &report.verdicts {
        let mut section = Section {
            page,
            heading: Some(verdict.pool.as_str()).filter(|_| report.verdicts.len() > 1),
        };
        write_troubles(&mut section, verdict);
    }
    write_rejections(page, &report.rejected);
    let about = if report.verdicts.iter().any(|verdict| verdict.workload.is_some()) {
        ""
    } else {
        ", about the pool alone: no workload was named"
    };
    page.line("").styled(Tone::Faint, &format!("Judged at {:.0}{about}.", report.at)).line("");
}

fn write_headline(page: &mut Page, verdict: &Verdict) {
    match (verdict.decision, verdict.partial) {
        (Decision::Allow, false) => page.styled(Tone::Good, "ALLOW  "),
        (Decision::Deny, false) => page.styled(Tone::Bad, "DENY   "),
        (Decision::Allow, true) => page.styled(Tone::Good, "PASS   "),
        (Decision::Deny, true) => page.styled(Tone::Bad, "FAIL   "),
    };
    let place = verdict
        .node
        .as_ref()
        .map_or(verdict.pool.to_string(), |node| format!("{node} in {}", verdict.pool));
    if let Some(stage) = verdict.stage {
        let nodes = wording::counted(verdict.judged_nodes.len(), "node");
        let rest = format!(": the {stage} stage, on {nodes}; this is partial, and admits nothing");
        page.styled(Tone::Strong, &place).line(&rest);
        return;
    }
    let work =
        verdict.workload.as_ref().map_or("work".to_owned(), |name| format!("workload {name}"));
    let tenant = verdict.tenant.as_ref().map(|tenant| format!(" of {tenant}")).unwrap_or_default();
    let all: BTreeSet<_> = verdict.judged_nodes.iter().chain(&verdict.eligible_nodes).collect();
    let until = verdict.valid_until.filter(|_| verdict.decision == Decision::Allow);
    page.styled(Tone::Strong, &place).line(&format!(
        ": {} {work}{tenant}; posture {}; {} of {} eligible{}",
        verdict.class,
        verdict.posture,
        verdict.eligible_nodes.len(),
        wording::counted(all.len(), "node"),
        until.map(|time| format!(" until {time}")).unwrap_or_default(),
    ));
}

/// The part of the page about one pool. It appears only if something is written in it.
struct Section<'a> {
    page: &'a mut Page,
    heading: Option<&'a str>,
}

impl Section<'_> {
    fn entry(&mut self, tone: Tone, tag: &str, subject: &str, rest: &str) {
        if let Some(pool) = self.heading.take() {
            self.page.line("").styled(Tone::Strong, &format!("Pool {pool}")).line("");
        }
        self.page
            .line("")
            .styled(tone, &format!("  {tag:<9}"))
            .styled(Tone::Strong, subject)
            .line(rest);
    }

    fn field(&mut self, label: &str, text: &str) {
        self.page.styled(Tone::Faint, &format!("    {label:<11}")).line(text);
    }

    /// Details, each with its nodes unless it is true of all of them.
    fn examples(
        &mut self,
        details: &BTreeMap<&str, BTreeSet<&NodeName>>,
        all: &BTreeSet<&NodeName>,
    ) {
        let mut ordered: Vec<_> = details.iter().collect();
        ordered.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes.len()), nodes.first().copied()));
        for (text, nodes) in ordered.into_iter().take(EXAMPLES) {
            let place = if nodes == all || nodes.is_empty() {
                String::new()
            } else {
                format!("{}: ", host_list(nodes))
            };
            self.field("", &format!("{place}{text}"));
        }
        if details.len() > EXAMPLES {
            self.field(
                "",
                &format!("and {} more (--format json has all)", details.len() - EXAMPLES),
            );
        }
    }
}

fn host_list(nodes: &BTreeSet<&NodeName>) -> String {
    hostlist::compress(nodes.iter().map(|node| node.as_str()))
}

/// ` on gpu-[01-04]`, or nothing for the pool as a whole.
fn on(nodes: &BTreeSet<&NodeName>) -> String {
    if nodes.is_empty() { String::new() } else { format!(" on {}", host_list(nodes)) }
}

fn write_troubles(section: &mut Section<'_>, verdict: &Verdict) {
    for error in &verdict.errors {
        section.entry(Tone::Bad, "ERROR", "", error);
    }
    let unmet = verdict
        .findings
        .iter()
        .filter(|finding| finding.outcome.is_unmet() && finding.level != Level::Off);
    let (waived, unwaived): (Vec<&Finding>, Vec<&Finding>) =
        unmet.partition(|finding| finding.waiver.is_some());
    for level in [Level::Deny, Level::Warn] {
        faults::write(section, &unwaived, level);
        needs::write(section, &unwaived, level);
    }

    let mut waivers = BTreeMap::<_, BTreeSet<&NodeName>>::new();
    for (finding, waiver) in
        waived.iter().filter_map(|finding| Some((finding, finding.waiver.as_ref()?)))
    {
        waivers.entry((&finding.rule, waiver)).or_default().extend(&finding.nodes);
    }
    for ((rule, waiver), nodes) in waivers {
        section.entry(
            Tone::Warn,
            "WAIVED",
            rule,
            &format!("{} until {}: {}", on(&nodes), waiver.until, waiver.reason),
        );
    }
    for relaxed in &verdict.relaxations {
        section.entry(
            Tone::Warn,
            "RELAXED",
            &relaxed.setting,
            &format!(" is {} (default: {})", relaxed.value, relaxed.default),
        );
    }
    if !verdict.system_workloads.is_empty() {
        let listed = wording::first_of(&Vec::from_iter(&verdict.system_workloads), 12);
        section.entry(Tone::Faint, "NOTE", "", &format!("Exempt as system workloads: {listed}."));
    }
    if verdict.decision == Decision::Deny && !verdict.eligible_nodes.is_empty() {
        section.entry(
            Tone::Faint,
            "NOTE",
            "",
            &format!(
                "Eligible all the same: {}.",
                host_list(&verdict.eligible_nodes.iter().collect())
            ),
        );
    }
    for note in &verdict.notes {
        section.entry(Tone::Faint, "NOTE", "", note);
    }
}

fn write_rejections(page: &mut Page, rejected: &[Rejection]) {
    const REASONS: usize = 20;
    let mut reasons = BTreeMap::<&str, Vec<&str>>::new();
    for rejection in rejected {
        reasons.entry(&rejection.reason).or_default().push(&rejection.source);
    }
    if !reasons.is_empty() {
        page.line("").styled(Tone::Strong, "Rejected documents").line("");
    }
    for (reason, sources) in reasons.iter().take(REASONS) {
        page.line(&format!("  {}: {reason}", wording::first_of(sources, EXAMPLES)));
    }
    if reasons.len() > REASONS {
        page.line(&format!(
            "  and {} more reasons (--format json has all)",
            reasons.len() - REASONS
        ));
    }
}
