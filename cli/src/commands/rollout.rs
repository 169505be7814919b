use std::collections::BTreeMap;

use clap::Args;
use poolproof_evidence::NodeName;
use poolproof_evidence::syntax::hostlist;
use poolproof_evidence::syntax::wording::{counted, first_of};
use poolproof_gate::{Refused, Rollout as Report};

use super::Outcome;
use crate::arguments::SiteFolder;
use crate::output::{Output, Page, Tone};
use crate::remote::GateOptions;

#[derive(Args)]
#[command(mut_arg("path", |path| path.conflicts_with_all(["gate", "cluster"])))]
pub(crate) struct Rollout {
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: GateOptions,
}

impl Rollout {
    pub(super) fn run(self) -> Outcome {
        let report = match self.gate.connect()? {
            Some(gate) => gate.get("/v1/rollout")?,
            None => Report::of_site(&self.site.path)?,
        };
        self.output.show(&report, |page| write(page, &report))?;
        Ok((report.refused.is_empty() && report.unseen_nodes.is_empty()).into())
    }
}

fn write(page: &mut Page, report: &Report) {
    let mut groups = BTreeMap::<_, Vec<&Refused>>::new();
    for refused in &report.refused {
        groups
            .entry((&refused.pool, refused.mode, &refused.owner, refused.class, &refused.denied_by))
            .or_default()
            .push(refused);
    }
    for ((pool, mode, owner, class, _), refused) in groups {
        let place =
            pool.as_ref().map_or("outside every pool".to_owned(), |pool| format!("pool {pool}"));
        let class = class.map_or("unknown class", |class| class.name());
        let names: Vec<_> = refused.iter().map(|refused| refused.workload.as_str()).collect();
        let nodes = hostlist::compress(refused.iter().map(|refused| refused.node.as_str()));
        page.styled(Tone::Strong, &format!("{place} ({mode}): {owner}, {class}")).line("");
        page.line(&format!("  {} on {nodes}", first_of(&names, 5)));
        page.line(&format!("  {}", refused.first().map_or("", |refused| &refused.reason))).line("");
    }
    if !report.unseen_nodes.is_empty() {
        let nodes = hostlist::compress(report.unseen_nodes.iter().map(NodeName::as_str));
        page.line(&format!("Not judged: {nodes}, for which there is no current occupancy."));
    }
    let (refused, all) = (report.refused.len(), counted(report.workloads, "running workload"));
    page.line(&format!("Enforcing would refuse {refused} of {all}."));
}
