//! Times the whole appraisal of one real H100. `scripts/bench.sh gpu` runs it beside its peer.

mod timing;

use std::fs;
use std::path::PathBuf;

use jiff::SignedDuration;
use poolproof_evidence::hardware::Status;
use poolproof_evidence::hardware::nvidia::{
    Appraisal, AppraisalPolicy, Device, DeviceEvidence, Reference, References, Roots,
};

use self::timing::{Outcome, time};

fn main() -> Outcome<()> {
    let corpus = PathBuf::from(std::env::var("POOLPROOF_CORPUS")?).join("hardware");
    let gpu = corpus.join("nvidia-gpu/h100-550.90.07-full-match");
    let (report, chain) =
        (fs::read(gpu.join("report.bin"))?, fs::read_to_string(gpu.join("chain.pem"))?);
    let mut files = Vec::new();
    for name in ["NV_GPU_DRIVER_GH100_550.90.07", "NV_GPU_VBIOS_1010_0200_882_96009F0001"] {
        files.push(fs::read(corpus.join(format!("nvidia-rim/{name}.xml")))?);
    }
    for entry in fs::read_dir(corpus.join("nvidia-ocsp"))? {
        files.push(fs::read(entry?.path())?);
    }

    let load = || -> Outcome<References> {
        let mut references = References::default();
        for bytes in &files {
            references.add(Reference::read(bytes)?);
        }
        Ok(references)
    };
    let appraise = |references: &References| -> Outcome<()> {
        let terms = AppraisalPolicy {
            at: "2025-10-24T12:00:00Z".parse()?,
            roots: &Roots::default(),
            references,
            nonce: Some(
                "931d8dd0add203ac3d8b4fbde75e115278eefcdceac5b87671a748f32364dfcb".parse()?,
            ),
            compares_measurements: true,
            // The corpus's replies were recorded two months apart.
            ocsp_grace: Some(SignedDuration::from_hours(24 * 64)),
        };
        match Appraisal::new(&[Device::read(&DeviceEvidence::bare(&report, &chain)?)], &terms)
            .status()
        {
            Status::Ok => Ok(()),
            status => Err(format!("the appraisal came out as {status}").into()),
        }
    };
    time("poolproof, a new GPU", || appraise(&load()?))?;
    let references = load()?;
    time("poolproof, a GPU seen before", || appraise(&references))
}
