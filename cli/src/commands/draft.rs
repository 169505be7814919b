use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use poolproof_engine::draft::Draft;
use poolproof_evidence::PoolName;
use poolproof_evidence::syntax::wording::counted;
use poolproof_files::NewFiles;
use poolproof_site::Site;
use serde::Serialize;

use super::Outcome;
use crate::ExitStatus;
use crate::arguments::{self, Credentials, Moment, SiteFolder};
use crate::output::{self, Output};

#[derive(Args)]
pub(crate) struct DraftPool {
    /// The pool [default: the site's only one]
    #[arg(long)]
    pool: Option<PoolName>,
    /// Ask this gate [default: read the site's evidence]
    #[arg(long, value_name = "URL", requires = "pool")]
    gate: Option<String>,
    /// The folder for inventory.yaml and baseline.yaml [default: drafts/POOL in the site]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct DraftOutput {
    created: Vec<PathBuf>,
    doubts: Vec<String>,
}

impl DraftPool {
    pub(super) fn run(self) -> Outcome {
        let (pool, draft) = match (&self.gate, &self.pool) {
            (Some(url), Some(pool)) => {
                let (gate, path) =
                    (self.credentials.client(url)?, format!("/v1/pools/{pool}/draft"));
                (pool.clone(), gate.get(&path, Duration::from_mins(2))?)
            }
            _ => {
                let site = Site::open(&self.site.path)?;
                let pool = &arguments::one_pool(site.engine().config(), self.pool.as_ref())?.name;
                (pool.clone(), Draft::from_evidence(&site.evidence(Moment::Now.resolve()), pool)?)
            }
        };
        let folder = self.out.unwrap_or_else(|| self.site.path.join("drafts").join(pool.as_str()));
        let mut files = NewFiles::default();
        files.add(folder.join("inventory.yaml"), draft.inventory);
        files.add(folder.join("baseline.yaml"), draft.baseline);
        let drafted = DraftOutput { created: files.create()?, doubts: draft.doubts };
        drafted.doubts.iter().for_each(|doubt| output::note(doubt));
        self.output.show(&drafted, |page| {
            let (nodes, folder) = (counted(draft.nodes.len(), "node"), folder.display());
            page.line(&format!(
                "Drafted the inventory and the baseline of {nodes}. Review them, then:"
            ));
            let site = self.site.path.display();
            let (option, prefix) = match self.site.is_named() {
                true => (format!(" --site {site}"), format!("{site}/")),
                false => Default::default(),
            };
            page.line(&format!(
                "  poolproof sign {folder}/*.yaml{option} --key {prefix}keys/operator.key >> {prefix}evidence/{pool}.jsonl"
            ));
        })?;
        Ok(ExitStatus::Yes)
    }
}
