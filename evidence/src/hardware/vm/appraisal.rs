//! Appraises one VM's evidence at one time.

use jiff::Timestamp;
use serde::Serialize;

use super::event_log::{self, Events};
use super::{
    Collateral, Cpu, Generation, Measurements, Roots, SigningKeyKind, TcbFloors, VmEvidence, azure,
    snp, tdx,
};
use crate::bounds::{CLOCK_SKEW, VM_REPORT_BYTES};
use crate::hardware::{Check, HexBytes, Status};

pub(super) const REPORT: &str = "report";
pub(super) const SIGNATURE: &str = "signature";
pub(super) const CHAIN: &str = "chain";
pub(super) const REVOCATION: &str = "revocation";
pub(super) const TCB: &str = "tcb";
pub(super) const POLICY: &str = "policy";
const NONCE: &str = "nonce";

/// The inputs of an appraisal, other than the evidence.
#[derive(Clone, Copy)]
pub struct AppraisalPolicy<'a> {
    /// The time at which certificates and collateral must be valid.
    pub at: Timestamp,
    /// The trusted root certificates.
    pub roots: &'a Roots,
    /// The available collateral.
    pub collateral: &'a Collateral,
    /// The oldest firmware that is accepted.
    pub floors: TcbFloors<'a>,
    /// What the VM must have signed. In a CPU's report, zeros may follow it.
    pub nonce: Option<&'a [u8]>,
    /// Whether an SNP report needs AMD's revocation list. A TDX quote always needs Intel's.
    pub requires_crl: bool,
}

/// The result of appraising a VM.
#[derive(Debug, Serialize)]
pub struct Appraisal {
    /// The result of each check.
    pub checks: Vec<Check>,
    /// What the report says, if it can be read. It holds only if the checks pass.
    #[serde(flatten)]
    pub claims: Option<Claims>,
    /// The earliest expiry of the certificates and the collateral.
    #[serde(skip)]
    pub valid_until: Timestamp,
}

/// What a VM's evidence says.
#[derive(Debug, Serialize)]
pub struct Claims {
    /// The hardware id of an AMD chip, or the PPID of an Intel one. It is `None` under a VLEK,
    /// or if the host masks it.
    pub cpu_id: Option<HexBytes>,
    /// The report data, or on Azure the nonce of the vTPM's quote.
    pub nonce: HexBytes,
    /// Every register.
    pub measurements: Measurements,
    /// The rest.
    pub details: Details,
    #[serde(skip)]
    pub(super) events: Events,
}

/// The fields that only one kind of report has.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Details {
    /// Of an SNP report.
    Snp(snp::Details),
    /// Of a TDX quote.
    Tdx(tdx::Details),
}

/// What to ask a vendor for, to appraise one report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// AMD's certificates and revocation list.
    Snp {
        /// More than one if the report does not say.
        generations: Vec<Generation>,
        /// Which kind of key signed the report.
        key: SigningKeyKind,
        /// The path of the VCEK below its generation, unless one is at hand.
        vcek: Option<String>,
    },
    /// Intel's collateral.
    Tdx {
        /// The platform's family, in hex.
        fmspc: String,
        /// Which CA issued the PCK certificate: `platform` or `processor`.
        ca: &'static str,
    },
}

/// A failed check's status and detail.
pub(super) type Failure = (Status, String);

pub(super) fn check(name: &'static str, outcome: Result<String, Failure>) -> Check {
    let (status, detail) = outcome.map_or_else(|failure| failure, |detail| (Status::Ok, detail));
    Check::new(name, status, detail)
}

pub(super) fn invalid(why: impl Into<String>) -> Failure {
    (Status::Invalid, why.into())
}

/// Fails with the list of what a guest's policy allows and must not.
pub(super) fn forbid<const N: usize>(settings: [(bool, &str); N]) -> Result<(), Failure> {
    let found =
        Vec::from_iter(settings.into_iter().filter(|(is_so, _)| *is_so).map(|(_, what)| what));
    if found.is_empty() { Ok(()) } else { Err((Status::Mismatch, found.join("; "))) }
}

/// The last of some collateral that had been issued at `at`. An earlier one never stands in for it.
pub(super) fn current<'a, T>(
    oldest_first: impl DoubleEndedIterator<Item = &'a T>,
    period: fn(&T) -> (Timestamp, Timestamp),
    what: &str,
    at: Timestamp,
) -> Result<&'a T, Failure> {
    let mut newest_first = oldest_first.rev().peekable();
    newest_first.peek().ok_or_else(|| (Status::NotFound, format!("there is no {what}")))?;
    match newest_first.find(|one| period(one).0.duration_since(at) <= CLOCK_SKEW) {
        None => Err((Status::Stale, format!("the {what} is dated after {at}"))),
        Some(one) if period(one).1 < at => {
            Err((Status::Stale, format!("the {what} ended at {}", period(one).1)))
        }
        Some(one) => Ok(one),
    }
}

impl VmEvidence {
    /// Checks everything but the measurements and the CPU's id, which only a site can judge.
    pub fn appraise(&self, policy: &AppraisalPolicy<'_>) -> Appraisal {
        let appraised = self.check_size().and_then(|()| match self.cpu {
            Cpu::Snp => snp::appraise(self, policy),
            Cpu::Tdx => tdx::appraise(self, policy),
        });
        let mut appraisal =
            appraised.unwrap_or_else(|(status, why)| Appraisal::unreadable(status, why));
        let Some(claims) = &mut appraisal.claims else { return appraisal };
        match (&self.vtpm, self.cpu, &self.event_log) {
            (Some(vtpm), ..) => {
                appraisal.checks.extend(azure::appraise(
                    vtpm,
                    self.event_log.as_ref(),
                    claims,
                    policy.at,
                ));
            }
            (None, Cpu::Tdx, Some(log)) => {
                let (check, events) =
                    event_log::replay_ccel(&log.0, &claims.measurements.registers);
                claims.events = events;
                appraisal.checks.push(check);
            }
            (None, Cpu::Tdx, None) => {
                appraisal.checks.push(Check::new(
                    event_log::EVENT_LOG,
                    Status::NotChecked,
                    "none was given",
                ));
            }
            (None, Cpu::Snp, _) => {}
        }
        appraisal.checks.push(check(NONCE, self.compare_nonce(&claims.nonce, policy.nonce)));
        appraisal
    }

    /// What its appraisal needs from the vendor. An error if the report cannot be genuine.
    pub fn needs(&self, policy: &AppraisalPolicy<'_>) -> Result<Needs, String> {
        let needs = self.check_size().and_then(|()| match self.cpu {
            Cpu::Snp => snp::needs(self, policy),
            Cpu::Tdx => tdx::needs(self, policy),
        });
        needs.map_err(|(_, why)| why)
    }

    /// The CPU that the report names. Nothing is verified.
    pub fn cpu_id(&self) -> Option<HexBytes> {
        self.check_size().ok()?;
        match self.cpu {
            Cpu::Snp => snp::cpu_id(self),
            Cpu::Tdx => tdx::cpu_id(&self.report.0),
        }
    }

    fn check_size(&self) -> Result<(), Failure> {
        match self.report.0.len() {
            0 => Err(invalid("it is empty")),
            1..=VM_REPORT_BYTES => Ok(()),
            _ => Err(invalid(format!("it is larger than {} KiB", VM_REPORT_BYTES >> 10))),
        }
    }

    fn compare_nonce(&self, signed: &HexBytes, wanted: Option<&[u8]>) -> Result<String, Failure> {
        let wanted = wanted.ok_or((
            Status::NotChecked,
            "none was given, so the report may be a replay".to_owned(),
        ))?;
        match signed.0.strip_prefix(wanted) {
            Some(rest)
                if rest.is_empty()
                    || (self.vtpm.is_none() && rest.iter().all(|byte| *byte == 0)) =>
            {
                Ok(hex::encode(wanted))
            }
            _ if signed.0.is_empty() => {
                Err((Status::Mismatch, "the quote has no nonce".to_owned()))
            }
            _ => Err((Status::Mismatch, format!("the report answers {signed}"))),
        }
    }
}

impl Appraisal {
    /// The result for a report that cannot be read.
    pub fn unreadable(status: Status, why: String) -> Self {
        Self {
            checks: vec![Check::new(REPORT, status, why)],
            claims: None,
            valid_until: Timestamp::MAX,
        }
    }

    /// The worst result of any check.
    pub fn status(&self) -> Status {
        self.checks.iter().map(|check| check.status).max().unwrap_or(Status::Invalid)
    }

    /// The claims, if the checks that make a report trustworthy were all made, and none failed.
    pub fn verified(&self) -> Option<&Claims> {
        let has_passed =
            |name| self.checks.iter().any(|check| check.name == name && check.status == Status::Ok);
        let is_sound = self.status() <= Status::NotChecked
            && [SIGNATURE, CHAIN, TCB, POLICY].into_iter().all(has_passed);
        self.claims.as_ref().filter(|_| is_sound)
    }
}

impl Claims {
    /// The entry of a baseline that approves this VM's image.
    pub fn reference(&self) -> Measurements {
        let mut reference = self.measurements.clone();
        reference.registers.retain(|register, _| register.is_stable());
        let events = self.events.iter().filter(|(register, _)| register.is_stable());
        reference.events = events
            .map(|(register, events)| {
                (*register, events.iter().map(event_log::Event::short_digest).collect())
            })
            .collect();
        reference
    }

    /// How the VM differs from the closest of the approved images. It is empty if one matches, and
    /// `None` if none is for the VM's platform.
    pub fn differences(&self, approved: &[Measurements]) -> Option<Vec<String>> {
        let own = &self.measurements;
        let comparable = approved.iter().filter(|image| image.platform == own.platform);
        let each = comparable.map(|image| {
            let differing = image
                .registers
                .iter()
                .filter(|(register, value)| own.registers.get(register) != Some(value));
            let described = differing.map(|(register, value)| {
                let Some(found) = own.registers.get(register) else {
                    return format!("{register} is not quoted");
                };
                let events = self.events.get(register).zip(image.events.get(register));
                let event = events
                    .and_then(|(events, approved)| event_log::first_difference(events, approved));
                let event = event.map(|event| format!(", and differs {event}")).unwrap_or_default();
                format!("{register} is {found:.16}, not {value:.16}{event}")
            });
            let vmpl =
                own.vmpl.filter(|_| own.vmpl != image.vmpl).map(|vmpl| format!("vmpl is {vmpl}"));
            Vec::from_iter(described.chain(vmpl))
        });
        each.min_by_key(Vec::len)
    }
}
