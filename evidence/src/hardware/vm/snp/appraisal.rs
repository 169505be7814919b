//! Checks a report's signature, chain, firmware and policy.

use jiff::Timestamp;
use serde::Serialize;

use super::report::{Report, SigningKeyKind};
use super::tcb::{Generation, Tcb};
use crate::hardware::vm::appraisal::{
    self, Appraisal, AppraisalPolicy, CHAIN, Claims, Failure, Needs, POLICY, REVOCATION, SIGNATURE,
    TCB, check, current, forbid, invalid,
};
use crate::hardware::vm::roots::AMD;
use crate::hardware::vm::x509::Certificate;
use crate::hardware::vm::{Measurements, Platform, Register, VmEvidence};
use crate::hardware::{HexBytes, Status};
use crate::syntax::wording::quoted;

const SMT_ALLOWED: u64 = 1 << 16;
const MIGRATION_AGENT: u64 = 1 << 18;
const DEBUG: u64 = 1 << 19;
/// The bits of the platform's information that are shown, and not judged.
const FEATURES: [(u8, &str); 4] =
    [(0, "SMT"), (2, "ECC"), (4, "ciphertext hiding"), (5, "the alias check")];

/// The fields that only an SNP report has.
#[derive(Debug, Serialize)]
pub struct Details {
    version: u32,
    generation: Option<Generation>,
    signed_by: SigningKeyKind,
    policy: u64,
    platform_info: u64,
    current_tcb: HexBytes,
    reported_tcb: HexBytes,
    committed_tcb: HexBytes,
    launch_tcb: HexBytes,
}

struct Chain<'a> {
    leaf: &'a Certificate,
    intermediate: &'a Certificate,
    root: &'a Certificate,
    generation: Generation,
}

fn certificates(evidence: &VmEvidence) -> Result<Vec<Certificate>, Failure> {
    Certificate::parse_all(evidence.certificates.iter().map(|der| &der.0)).map_err(invalid)
}

pub(in crate::hardware::vm) fn appraise(
    evidence: &VmEvidence,
    policy: &AppraisalPolicy<'_>,
) -> Result<Appraisal, Failure> {
    let (report, given) = (Report::parse(&evidence.report.0)?, certificates(evidence)?);
    let leaf = find_leaf(&report, &given, policy);
    let signature = leaf.clone().and_then(|leaf| match report.is_signed_by(leaf) {
        true => Ok(format!("ECDSA P-384 by the {}", report.key)),
        false => Err(invalid("the certificate's key did not sign this report")),
    });
    let cpu_id = chip_of(&report, leaf.iter().copied());
    let skipped = |what: &str| (Status::NotChecked, format!("it needs {what}"));
    let chain = leaf
        .map_err(|_| skipped("the certificate"))
        .and_then(|leaf| Chain::of(leaf, &given, policy));
    let sound = || chain.as_ref().map_err(|_| skipped("a valid chain"));
    let revocation = sound().and_then(|chain| chain.check_revocation(policy));
    let generation = chain.as_ref().ok().map(|chain| chain.generation).or(report.generation);

    let described = |until| format!("nothing is revoked, by a list that lasts until {until}");
    let checks = vec![
        check(SIGNATURE, signature),
        check(
            CHAIN,
            chain.as_ref().map_err(Clone::clone).and_then(|chain| chain.check(&report, policy)),
        ),
        check(REVOCATION, revocation.clone().map(described)),
        check(
            TCB,
            generation
                .ok_or(skipped("a valid chain"))
                .and_then(|own| check_tcb(&report, own, policy)),
        ),
        check(POLICY, check_policy(&report, evidence.vtpm.is_some())),
    ];
    let ends = chain.iter().flat_map(Chain::all).map(|certificate| certificate.issued.end);

    Ok(Appraisal {
        checks,
        valid_until: ends.chain(revocation).fold(Timestamp::MAX, Ord::min),
        claims: Some(claims(&report, generation, cpu_id)),
    })
}

pub(in crate::hardware::vm) fn needs(
    evidence: &VmEvidence,
    policy: &AppraisalPolicy<'_>,
) -> Result<Needs, Failure> {
    let (report, given) = (Report::parse(&evidence.report.0)?, certificates(evidence)?);
    let (mut generations, mut vcek) = (report.possible_generations(), None);
    match (find_leaf(&report, &given, policy), report.hardware_id()) {
        (Ok(leaf), id) if id.is_none() || fits(leaf, &report, policy.at) => {
            generations.retain(|one| leaf.issued.issuer_name.ends_with(&one.to_string()));
        }
        (_, Some(id)) => {
            vcek = Some(format!("{}?{}", hex::encode(id), report.signing_tcb().query()))
        }
        _ => {
            return Err(invalid(
                "it has no certificate and names no chip, so only its host can supply one",
            ));
        }
    }
    Ok(Needs::Snp { generations, key: report.key, vcek })
}

pub(in crate::hardware::vm) fn cpu_id(evidence: &VmEvidence) -> Option<HexBytes> {
    chip_of(&Report::parse(&evidence.report.0).ok()?, certificates(evidence).iter().flatten())
}

/// A host can mask the id in a report. The VCEK still has it, so no chip signs anonymously.
fn chip_of<'a>(
    report: &Report<'_>,
    certificates: impl Iterator<Item = &'a Certificate>,
) -> Option<HexBytes> {
    let certified = certificates
        .filter_map(Certificate::hardware_id)
        .find(|_| report.key == SigningKeyKind::Vcek);
    report.hardware_id().or(certified).map(|id| HexBytes(id.to_vec()))
}

fn fits(leaf: &Certificate, report: &Report<'_>, at: Timestamp) -> bool {
    report.signing_tcb().is_certified_by(leaf) && leaf.in_force(at).is_ok()
}

/// The certificate that came with the report, or else one among the collateral. A host may keep
/// serving the one for its earlier firmware.
fn find_leaf<'a>(
    report: &Report<'_>,
    given: &'a [Certificate],
    policy: &AppraisalPolicy<'a>,
) -> Result<&'a Certificate, Failure> {
    let name = format!("SEV-{}", report.key);
    let own = given.iter().filter(|certificate| !certificate.is_ca);
    let stored = report.hardware_id().into_iter().flat_map(|id| policy.collateral.vceks(id));
    let stored = stored.filter(|leaf| fits(leaf, report, policy.at));
    let found =
        own.chain(stored).min_by_key(|leaf| (leaf.name != name, !fits(leaf, report, policy.at)));
    found.ok_or_else(|| {
        (Status::NotFound, format!("there is no {} for the chip and its firmware", report.key))
    })
}

impl<'a> Chain<'a> {
    fn of(
        leaf: &'a Certificate,
        given: &'a [Certificate],
        policy: &AppraisalPolicy<'a>,
    ) -> Result<Self, Failure> {
        let built_in = AMD.iter().map(|one| (one, true));
        let others = given.iter().chain(&policy.collateral.certificates).map(|one| (one, false));
        let mut issuers = built_in
            .chain(others)
            .filter(|(one, _)| !one.is_self_issued() && one.has_issued(&leaf.issued));
        let chain = issuers.find_map(|(intermediate, is_built_in)| {
            // A test checks the signatures of the built-in ones.
            let root = policy.roots.of_amd().find(|root| match is_built_in {
                true => root.subject == intermediate.issued.issuer,
                false => root.has_issued(&intermediate.issued),
            })?;
            Some(Self { leaf, intermediate, root, generation: Generation::of_root(root)? })
        });
        chain.ok_or_else(|| {
            invalid(format!(
                "the certificate {} does not lead to a root of AMD's",
                quoted(&leaf.name)
            ))
        })
    }

    fn all(&self) -> [&Certificate; 3] {
        [self.leaf, self.intermediate, self.root]
    }

    /// Checks that the certificates are in force, and are for this report's chip and firmware.
    fn check(&self, report: &Report<'_>, policy: &AppraisalPolicy<'_>) -> Result<String, Failure> {
        let Self { leaf, intermediate, root, generation } = self;
        self.all()
            .iter()
            .try_for_each(|one| one.in_force(policy.at))
            .map_err(|why| (Status::Stale, why))?;
        let is_vlek = report.key == SigningKeyKind::Vlek;
        let is_of_chip = |id: &[u8]| {
            let rest =
                report.chip_id.strip_prefix(id).filter(|_| id.len() == generation.id_bytes());
            report.hardware_id().is_none()
                || rest.is_some_and(|rest| rest.iter().all(|byte| *byte == 0))
        };
        let fault = if leaf.name != format!("SEV-{}", report.key)
            || intermediate.name.contains("VLEK") != is_vlek
        {
            format!(
                "the report is signed by a {}, and the certificate is {}",
                report.key,
                quoted(&leaf.name)
            )
        } else if !report.possible_generations().contains(generation) {
            format!("the certificate is for {generation}, and the report is not")
        } else if !Tcb::read(report.reported_tcb, *generation).is_certified_by(leaf) {
            "the certificate is for other firmware than the report names".to_owned()
        } else if !is_vlek && !leaf.hardware_id().is_some_and(is_of_chip) {
            "the certificate is for another chip".to_owned()
        } else {
            return Ok(format!(
                "{} leads through {} to {}",
                leaf.name,
                intermediate.name,
                policy.roots.name_of(root)
            ));
        };
        Err(invalid(fault))
    }

    /// When the revocation list ends. A revocation counts from any list, however old.
    fn check_revocation(&self, policy: &AppraisalPolicy<'_>) -> Result<Timestamp, Failure> {
        let (root, intermediate) = (self.root, self.intermediate);
        let lists = Vec::from_iter(
            policy.collateral.crls(&root.subject).filter(|list| root.has_issued(&list.issued)),
        );
        if lists.iter().any(|list| list.revoked.contains(&intermediate.serial)) {
            return Err(invalid(format!(
                "the certificate {} is revoked",
                quoted(&intermediate.name)
            )));
        } else if lists.is_empty() && !policy.requires_crl {
            return Err((Status::NotChecked, "no revocation list was given".to_owned()));
        }
        let what = format!("revocation list of {}", root.name);
        Ok(current(
            lists.into_iter(),
            |list| (list.issued.start, list.issued.end),
            &what,
            policy.at,
        )?
        .issued
        .end)
    }
}

/// Firmware can be rolled back to the committed version, and the VM has run under the launch one.
fn check_tcb(
    report: &Report<'_>,
    generation: Generation,
    policy: &AppraisalPolicy<'_>,
) -> Result<String, Failure> {
    let mut floor = policy.floors.snp.get(&generation).copied().unwrap_or_default();
    floor.snp.get_or_insert(generation.default_snp_floor());
    let versions = [
        ("reported", report.reported_tcb),
        ("committed", report.committed_tcb),
        ("launch", report.launch_tcb),
    ];
    for (name, bytes) in versions {
        let shortfalls = Vec::from_iter(Tcb::read(bytes, generation).shortfalls(&floor));
        if !shortfalls.is_empty() {
            let detail = format!(
                "the {name} firmware is below the floor for {generation}: {}",
                shortfalls.join(", ")
            );
            return Err((Status::Mismatch, detail));
        }
    }
    Ok(format!("{generation} with {}", Tcb::read(report.reported_tcb, generation)))
}

fn check_policy(report: &Report<'_>, is_behind_vtpm: bool) -> Result<String, Failure> {
    forbid([
        (report.policy & DEBUG != 0, "debug mode is on, so the host can read the VM"),
        (report.policy & MIGRATION_AGENT != 0, "a migration agent is allowed"),
        (
            is_behind_vtpm && report.vmpl != 0,
            "the guest made the report, and not Azure's paravisor",
        ),
    ])?;
    let features = FEATURES
        .iter()
        .filter(|(bit, _)| report.platform_info >> bit & 1 == 1)
        .map(|(_, name)| *name);
    let features = Some(Vec::from_iter(features).join(", ")).filter(|list| !list.is_empty());
    Ok(format!(
        "no debugging or migration; SMT is {}{}",
        if report.policy & SMT_ALLOWED == 0 { "forbidden" } else { "allowed" },
        features.map(|list| format!("; the host has {list}")).unwrap_or_default()
    ))
}

fn claims(report: &Report<'_>, generation: Option<Generation>, cpu_id: Option<HexBytes>) -> Claims {
    let bytes = |bytes: &[u8]| HexBytes(bytes.to_vec());
    let registers = [
        (Register::Measurement, bytes(&report.measurement)),
        (Register::HostData, bytes(&report.host_data)),
    ];
    Claims {
        cpu_id,
        nonce: bytes(&report.report_data),
        measurements: Measurements {
            platform: Platform::Snp,
            vmpl: Some(report.vmpl),
            registers: registers.into(),
            events: [].into(),
        },
        details: appraisal::Details::Snp(Details {
            version: report.version,
            generation,
            signed_by: report.key,
            policy: report.policy,
            platform_info: report.platform_info,
            current_tcb: bytes(&report.current_tcb),
            reported_tcb: bytes(&report.reported_tcb),
            committed_tcb: bytes(&report.committed_tcb),
            launch_tcb: bytes(&report.launch_tcb),
        }),
        events: [].into(),
    }
}
