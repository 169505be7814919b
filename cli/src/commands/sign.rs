use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use poolproof_engine::bounds;
use poolproof_engine::evidence::{Kinds, Written};
use poolproof_engine::syntax::{Digest, Problem, SourceFile, text};
use poolproof_site::SiteFiles;

use super::Outcome;
use crate::Answer;
use crate::arguments::{Moment, SiteFolder};
use crate::output::{self, Failure, Page};
use crate::signer::{Signed, SigningOptions};

#[derive(Args)]
pub(crate) struct Sign {
    /// Filled-in templates, or the output of `import`; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    signing: SigningOptions,
    /// When the statements were true (RFC 3339, or `now`), in place of their own `observed_at`
    #[arg(long, value_name = "TIME")]
    observed_at: Option<Moment>,
    #[command(flatten)]
    site: SiteFolder,
    /// The result is always JSON, one document a line
    #[arg(long, value_parser = ["json"])]
    format: Option<String>,
}

impl Sign {
    pub(super) fn run(self) -> Outcome {
        let signer = self.signing.signer(&self.key)?;
        let kinds = if self.site.is_absent() {
            Kinds::built_in()
        } else {
            SiteFiles::read(&self.site.path)?.sources.declarations()?.kinds
        };
        let observed_at = self.observed_at.map(Moment::resolve);
        // Nothing is printed until everything is valid, so a redirect never holds half a result.
        let mut lines = String::new();
        let mut summary = Page::default();
        for path in &self.files {
            for Written { document, sources } in read(path, observed_at, &kinds)? {
                let Signed { line, id } = signer.sign(&document, sources)?;
                lines += &line;
                let header = document.header();
                let about = header.node.as_ref().map_or(header.pool.as_str(), |node| node.as_str());
                summary.line(&format!(
                    "signed {} for {about}, observed at {}, as {id}",
                    document.evidence().kind(),
                    header.observed_at
                ));
            }
        }
        output::print_json_lines(&lines)?;
        summary.print_aside();
        Ok(Answer::Yes)
    }
}

fn read(
    path: &Path,
    observed_at: Option<Timestamp>,
    kinds: &Kinds,
) -> Result<Vec<Written>, Failure> {
    let bytes = poolproof_site::read_limited(path, bounds::ENVELOPE_BYTES)?;
    let file = SourceFile::new(path.display().to_string(), text::decode(&bytes));
    let written = Written::read_all(&file, Digest::of(&bytes), observed_at, kinds)?;
    for Written { document, .. } in &written {
        Moment::refuse_future(document.header().observed_at).map_err(|why| {
            let hint = "give the time at which it was true, or sign with --observed-at now";
            Problem::new(&file.name, format!("it is {why}")).with_hint(hint.to_owned())
        })?;
    }
    Ok(written)
}
