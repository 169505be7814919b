use std::path::PathBuf;

use clap::Args;
use poolproof_engine::artifact::{Layout, Target};
use poolproof_engine::syntax::wording::counted;
use poolproof_engine::syntax::{Digest, Problem};

use super::findings::{Findings, Status};
use super::progress::Bar;
use super::trust::{Demand, TrustOptions};
use crate::commands::Outcome;
use crate::output::Output;

#[derive(Args)]
pub(crate) struct VerifyImage {
    /// The image with its signatures, as `cosign save` writes it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    trust: TrustOptions,
}

impl VerifyImage {
    pub(super) fn run(self) -> Outcome {
        let demand = self.trust.read()?;
        let name = self.folder.display().to_string();
        if !poolproof_site::is_layout(&self.folder) {
            let hint = "save the image with `cosign save IMAGE --dir DIR`".to_owned();
            let problem = Problem::new(name, "it is not a folder with an `oci-layout` file");
            return Err(problem.with_hint(hint).into());
        }
        let mut findings = Findings::default();
        let layout = match poolproof_site::read_layout(&self.folder) {
            Ok(layout) if layout.images.is_empty() => Err("it holds no image".to_owned()),
            Ok(layout) if layout.signatures.is_empty() => Err("it holds no signature".to_owned()),
            other => other,
        };
        let layout = layout.map_err(|why| findings.faults.push(why)).unwrap_or_default();
        let statuses =
            layout.images.iter().map(|image| judge(*image, &layout, &demand, &mut findings));
        let worst = statuses.max().unwrap_or_default();
        if worst == Status::Verified {
            let parts = poolproof_site::check_parts(&self.folder, &layout, &Bar::new())?;
            findings.faults.extend(parts.faults);
            if !parts.absent.is_empty() {
                let absent = counted(parts.absent.len(), "blob");
                findings.not_checked.insert(format!("{absent} of the image that the folder lacks"));
            }
        }
        findings.conclude(&name, worst, &self.output)
    }
}

/// How the best of an image's signatures fares.
fn judge(image: Digest, layout: &Layout, demand: &Demand, findings: &mut Findings) -> Status {
    findings.artifacts.push(image);
    let target = Target { digests: &image.into(), content: None };
    let statuses = layout.signatures.iter().map(|(layer, signature)| {
        let outcome = demand.check(signature, Some(target)).and_then(|endorsement| {
            // A signed scan of an image does not make it a signed image.
            if demand.predicate_type.is_none() {
                endorsement.claim.check_approves()?;
            }
            Ok(endorsement)
        });
        findings.add(demand, format!("layer {:.12}", layer.hex()), outcome)
    });
    statuses.min().unwrap_or_default()
}
