use std::path::PathBuf;

use clap::Args;
use poolproof_database::Database;
use poolproof_evidence::syntax::wording::counted;
use serde::Serialize;

use super::Outcome;
use crate::ExitStatus;
use crate::arguments::SiteFolder;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Export {
    /// The gates' database, as postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "POOLPROOF_DATABASE", hide_env_values = true)]
    database: String,
    /// A new folder [default: evidence/gate in the site]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct ExportOutput {
    folder: PathBuf,
    documents: usize,
}

impl Export {
    pub(super) fn run(self) -> Outcome {
        let folder = self.out.unwrap_or_else(|| poolproof_site::default_store(&self.site.path));
        let mut database = Database::open_to_read(&self.database.parse()?)?;
        let exported =
            ExportOutput { documents: poolproof_store::export(&mut database, &folder)?, folder };
        self.output.show(&exported, |page| {
            page.line(&format!(
                "Wrote {} to {}.",
                counted(exported.documents, "document"),
                exported.folder.display()
            ));
        })?;
        Ok(ExitStatus::Yes)
    }
}
