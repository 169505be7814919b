//! Appraises the reports of one host at one time.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::certificate::Certificate;
use super::device::{Device, Identity, ManifestName};
use super::manifest::{Manifest, measurement};
use super::ocsp::{CertStatus, OcspRequest};
use super::references::{References, device_questions};
use super::topology;
use super::trust::{RootPurpose, Roots, links};
use crate::bounds::CLOCK_SKEW;
use crate::hardware::{Check, Nonce, Status};
use crate::syntax::Digest;
use crate::syntax::time::later;

/// The inputs of an appraisal, other than the reports.
#[derive(Clone, Copy)]
pub struct AppraisalPolicy<'a> {
    /// The time at which certificates and replies must be valid.
    pub at: Timestamp,
    /// The trusted root certificates.
    pub roots: &'a Roots,
    /// The available manifests and OCSP replies.
    pub references: &'a References,
    /// The expected nonce. With `None`, the caller checks it.
    pub nonce: Option<Nonce>,
    /// Whether to compare measurements with manifests.
    pub compares_measurements: bool,
    /// How long an OCSP reply counts after it expires. `None` skips the revocation check.
    pub ocsp_grace: Option<SignedDuration>,
}

/// The result of appraising a host's reports.
#[derive(Debug, Serialize)]
pub struct Appraisal {
    /// The result for each report.
    pub devices: Vec<DeviceAppraisal>,
    /// The checks that involve all the reports together.
    pub checks: Vec<Check>,
}

/// The result of appraising one report.
#[derive(Debug, Serialize)]
pub struct DeviceAppraisal {
    /// `None` if the report or its chain cannot be read.
    #[serde(flatten)]
    pub identity: Option<Identity>,
    /// The result of each check.
    pub checks: Vec<Check>,
    /// The digests of the manifests that were used.
    pub manifests: Vec<Digest>,
    /// The earliest expiry of its OCSP replies, without the grace period.
    pub ocsp_until: Option<Timestamp>,
    /// The earliest expiry of its certificates and OCSP replies, with the grace period.
    #[serde(skip)]
    pub valid_until: Timestamp,
}

impl Appraisal {
    /// Appraises a host's reports. An `Err` is a report that could not be parsed.
    pub fn new(devices: &[Result<Device, Check>], policy: &AppraisalPolicy<'_>) -> Self {
        let appraise = |device: &Result<Device, Check>| match device {
            Ok(device) => policy.appraise(device),
            Err(check) => DeviceAppraisal {
                identity: None,
                checks: vec![check.clone()],
                manifests: Vec::new(),
                ocsp_until: None,
                valid_until: Timestamp::MAX,
            },
        };
        Self {
            devices: devices.iter().map(appraise).collect(),
            checks: topology::checks(&devices.iter().flatten().collect::<Vec<_>>()),
        }
    }

    /// The worst result of any step.
    pub fn status(&self) -> Status {
        let checks = self.devices.iter().flat_map(|device| &device.checks).chain(&self.checks);
        checks.map(|check| check.status).max().unwrap_or(Status::NotChecked)
    }
}

/// A failed check's status and detail.
type Failure = (Status, String);

fn check(name: &'static str, outcome: Result<String, Failure>) -> Check {
    let (status, detail) = outcome.map_or_else(|trouble| trouble, |detail| (Status::Ok, detail));
    Check::new(name, status, detail)
}

fn invalid(why: String) -> Failure {
    (Status::Invalid, why)
}

fn not_asked() -> Failure {
    (Status::NotChecked, "not asked for".to_owned())
}

/// The worst failure among some outcomes, or else their earliest expiry.
fn worst(
    outcomes: impl IntoIterator<Item = Result<Timestamp, Failure>>,
) -> Result<Timestamp, Failure> {
    let rank = |outcome: &Result<Timestamp, Failure>| {
        outcome.as_ref().map(|until| Reverse(*until)).map_err(|(status, _)| *status)
    };
    outcomes.into_iter().max_by_key(rank).unwrap_or(Ok(Timestamp::MAX))
}

/// The comparison of a report with one edition of a manifest.
struct Comparison<'a> {
    manifest: &'a Manifest,
    outcome: Result<String, Failure>,
    revocation: Result<Timestamp, Failure>,
}

impl Comparison<'_> {
    fn rank(&self) -> impl Ord + use<> {
        let status = self.outcome.as_ref().err().map(|(status, _)| *status);
        let revocation = self.revocation.as_ref().map_err(|(status, _)| *status);
        (status, revocation.map(|until| Reverse(*until)))
    }
}

impl AppraisalPolicy<'_> {
    fn appraise(&self, device: &Device) -> DeviceAppraisal {
        let signature = if device.is_signed {
            Ok("ECDSA P-384 by the leaf certificate".to_owned())
        } else {
            Err(invalid("the leaf certificate's key did not sign this report".to_owned()))
        };
        let chain =
            self.roots.validate_chain(&device.chain, RootPurpose::Device, &self.references.seen);
        let chain = chain.and_then(|root| self.in_force(&device.chain).map(|()| root));
        let mut checks = vec![
            check("signature", signature),
            check("chain", chain.map(|root| format!("leads to {root}")).map_err(invalid)),
        ];
        checks.extend(device.fwid());
        checks.extend(self.nonce.map(|nonce| match device.identity.nonce {
            answered if answered == nonce => check("nonce", Ok(nonce.to_string())),
            other => Check::new("nonce", Status::Mismatch, format!("the report answers {other}")),
        }));

        let mut revocations = vec![self.revocation(device_questions(device))];
        let mut manifests = Vec::new();
        for wanted in &device.wanted {
            let outcome = self.best_edition(device, wanted).and_then(|best| {
                if best.outcome.is_ok() {
                    revocations.push(best.revocation);
                }
                manifests.push(best.manifest);
                best.outcome
            });
            checks.push(check(wanted.check, outcome));
        }
        if let [driver, vbios] = manifests.as_slice()
            && let Some(index) = driver.active.keys().find(|index| vbios.active.contains_key(index))
        {
            let why = format!("index {index} is active in both manifests");
            checks.push(Check::new("manifests", Status::Invalid, why));
        }

        let revocation = worst(revocations);
        let ocsp_until = revocation.as_ref().ok().copied();
        let described = revocation.map(|until| {
            if until < self.at {
                format!("nothing is revoked, by replies that ended at {until} and are in grace")
            } else {
                format!("nothing is revoked, by replies that last until {until}")
            }
        });
        checks.push(check("ocsp", described));
        let certificates =
            manifests.iter().flat_map(|manifest| &manifest.chain).chain(&device.chain);
        let ends = certificates
            .map(|certificate| certificate.end)
            .chain(ocsp_until.map(|time| self.with_grace(time)));
        DeviceAppraisal {
            identity: Some(device.identity.clone()),
            checks,
            valid_until: ends.min().unwrap_or(Timestamp::MAX),
            manifests: manifests.iter().map(|manifest| manifest.id).collect(),
            ocsp_until,
        }
    }

    fn in_force(&self, chain: &[Certificate]) -> Result<(), String> {
        chain.iter().try_for_each(|certificate| certificate.in_force(self.at))
    }

    fn with_grace(&self, end: Timestamp) -> Timestamp {
        later(end, self.ocsp_grace.unwrap_or_default())
    }

    /// NVIDIA can publish several editions under one name. A single edition must match in full.
    fn best_edition(
        &self,
        device: &Device,
        wanted: &ManifestName,
    ) -> Result<Comparison<'_>, Failure> {
        if !self.compares_measurements {
            return Err(not_asked());
        }
        let compared = self.references.manifests_for(device, wanted).map(|manifest| {
            let outcome = self.compare(manifest, device, wanted);
            let revocation = match outcome {
                Ok(_) => self.revocation(links(&manifest.chain).map(OcspRequest::new)),
                Err(_) => Err(not_asked()),
            };
            Comparison { manifest, outcome, revocation }
        });
        compared
            .min_by_key(Comparison::rank)
            .ok_or_else(|| (Status::NotFound, format!("there is no manifest {}", wanted.name)))
    }

    fn compare(
        &self,
        manifest: &Manifest,
        device: &Device,
        wanted: &ManifestName,
    ) -> Result<String, Failure> {
        let name = format!("{} (edition {:.12})", wanted.name, manifest.id.hex());
        let about = |why| format!("{name}: {why}");
        manifest.authenticate(self.roots, &self.references.seen).map_err(about).map_err(invalid)?;
        let mismatches = manifest.mismatches(device);
        if mismatches.is_empty() {
            self.in_force(&manifest.chain).map_err(|why| (Status::Stale, about(why)))?;
            return Ok(format!("every measurement matches {name}"));
        }
        let short = |value: &Vec<u8>| format!("{:.16}", hex::encode(value));
        let differences = mismatches.iter().map(|index| {
            let approved = manifest.active.get(index).into_iter().flatten().map(short);
            format!(
                "index {index} is {}, not {}",
                measurement(device, *index).map_or("missing".to_owned(), short),
                approved.collect::<Vec<_>>().join(" or ")
            )
        });
        Err((Status::Mismatch, about(differences.collect::<Vec<_>>().join("; "))))
    }

    fn revocation<'q>(
        &self,
        questions: impl Iterator<Item = OcspRequest<'q>>,
    ) -> Result<Timestamp, Failure> {
        self.ocsp_grace.ok_or_else(not_asked)?;
        worst(questions.map(|question| {
            let outcome = self.status(&question);
            outcome.map_err(|(status, why)| (status, format!("{}: {why}", question.about())))
        }))
    }

    /// The certificate's revocation status. The newest reply decides, except that a revocation is
    /// final.
    fn status(&self, question: &OcspRequest<'_>) -> Result<Timestamp, Failure> {
        let answers = self.references.answers(question);
        let answers = answers.ok_or_else(|| (Status::NotFound, "there is no reply".to_owned()))?;
        let first = answers.iter().map(|answer| answer.made_at).min();
        let first = first.ok_or_else(|| invalid("its issuer did not sign the reply".to_owned()))?;
        let known = answers
            .iter()
            .filter(|response| response.made_at.duration_since(self.at) <= CLOCK_SKEW);
        let deciding = known
            .max_by_key(|response| {
                (
                    response.status == CertStatus::Revoked,
                    response.made_at,
                    response.status,
                    response.until,
                )
            })
            .ok_or_else(|| (Status::Stale, format!("the reply is dated {first}, in the future")))?;
        match deciding.status {
            CertStatus::Revoked => Err(invalid("it is revoked".to_owned())),
            CertStatus::OnHold => Err(invalid("it is on hold".to_owned())),
            CertStatus::Unknown => {
                Err((Status::NotFound, "its issuer does not know it".to_owned()))
            }
            CertStatus::Good if self.with_grace(deciding.until) < self.at => {
                Err((Status::Stale, format!("the reply ended at {}", deciding.until)))
            }
            CertStatus::Good => Ok(deciding.until),
        }
    }
}
