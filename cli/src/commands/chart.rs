use clap::Args;
use poolproof_files::NewFiles;
use poolproof_site::{SiteFiles, chart};

use super::Outcome;
use crate::ExitStatus;
use crate::arguments::SiteFolder;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Chart {
    /// Where the cluster pulls poolproof's image from, for a new values.yaml
    #[arg(long, value_name = "REPOSITORY")]
    image: Option<String>,
    #[command(flatten)]
    site: SiteFolder,
    #[command(flatten)]
    output: Output,
}

impl Chart {
    pub(super) fn run(self) -> Outcome {
        let (folder, mut files) = (&self.site.path, NewFiles::default());
        SiteFiles::read(folder)?;
        chart::add_missing(
            folder,
            &chart::Values { image: self.image, attests: false },
            &mut files,
        );
        let mut written = files.create()?;
        written.push(chart::replace_copy(folder)?);
        self.output.show(&serde_json::json!({ "written": written }), |page| {
            written.iter().for_each(|path| _ = page.line(&format!("Wrote {}.", path.display())));
        })?;
        Ok(ExitStatus::Yes)
    }
}
