//! Times the appraisal of real reports of confidential VMs, and of TDX beside `dcap-qvl` alone.

mod timing;

use std::fs;
use std::path::PathBuf;

use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::verify::QuoteVerifier;
use jiff::Timestamp;
use poolproof_evidence::hardware::vm::{
    AppraisalPolicy, Collateral, Cpu, Endorsement, Roots, TcbFloors, VmEvidence, read_certificates,
};

use self::timing::{Outcome, time};

fn main() -> Outcome<()> {
    let corpus = PathBuf::from(std::env::var("POOLPROOF_CORPUS")?).join("platforms");
    let read = |name: &str| fs::read(corpus.join(name));
    let (saved, at) =
        (read("tdx/v5-body-4/collateral.json")?, "2026-10-09T00:00:00Z".parse::<Timestamp>()?);
    let mut collateral = Collateral::default();
    Endorsement::read(&saved)
        .ok_or("no collateral")??
        .into_iter()
        .for_each(|one| collateral.add(one));
    let policy = AppraisalPolicy {
        at,
        roots: &Roots::default(),
        collateral: &collateral,
        floors: TcbFloors::default(),
        nonce: None,
        requires_crl: false,
    };
    let appraise = |evidence: &VmEvidence| -> Outcome<()> {
        Ok(evidence.appraise(&policy).verified().map(drop).ok_or("it is not verified")?)
    };

    let snp = VmEvidence {
        certificates: read_certificates(&read("sev-snp/turin-v5/vcek.pem")?)?,
        ..VmEvidence::bare(Cpu::Snp, read("sev-snp/turin-v5/report.bin")?)
    };
    time("SNP, poolproof", || appraise(&snp))?;
    let tdx = VmEvidence::bare(Cpu::Tdx, read("tdx/v5-body-4/quote.bin")?);
    time("TDX, poolproof", || appraise(&tdx))?;
    let (whole, now) =
        (serde_json::from_slice::<QuoteCollateralV3>(&saved)?, at.as_second().unsigned_abs());
    time("TDX, dcap-qvl", || {
        Ok(QuoteVerifier::new_prod().verify(&tdx.report.0, &whole, now).map(drop)?)
    })
}
