use std::path::PathBuf;

use clap::Args;
use poolproof_engine::verdict::Question;

use super::{Outcome, check};
use crate::arguments::Moment;
use crate::output::{self, Output};
use crate::{Answer, demo};

#[derive(Args)]
pub(crate) struct Demo {
    /// Keep the site in this folder [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The GPUs of the pools clinical and research, eight to a node. The others are small
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(16..=1_000_000))]
    gpus: u32,
    /// Date the evidence, and judge it, as of this time (RFC 3339)
    #[arg(long, value_name = "TIME", default_value = "now")]
    at: Moment,
    #[command(flatten)]
    output: Output,
}

impl Demo {
    pub(super) fn run(self) -> Outcome {
        let scratch;
        let folder = match &self.out {
            Some(folder) => folder.as_path(),
            None => {
                scratch = tempfile::tempdir()
                    .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
                scratch.path()
            }
        };
        let at = self.at.resolve();
        demo::site(folder, self.gpus, at)?.create()?;
        // Two pools are meant to be denied, so the verdict is not the demo's exit status.
        check::check(folder, &Question::default(), at, &self.output)?;
        output::note(&match self.out {
            Some(_) => format!(
                "the site is in {}; its evidence lives for minutes, so check it there with `--at \
                 {at}`",
                folder.display()
            ),
            None => "the pools are made up, and the keys, signatures and checks are real; keep \
                     the site with --out DIR"
                .to_owned(),
        });
        Ok(Answer::Yes)
    }
}
