//! What AMD and Intel publish about their chips: certificates, revocation lists and TCB levels.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use ring::signature::ECDSA_P256_SHA256_FIXED;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::roots::{AMD, Roots};
use super::x509::{Certificate, Crl, Issued, SEQUENCE, verifies};
use crate::syntax::wording::quoted;
use crate::syntax::{SourceFile, text, yaml};

/// One unverified certificate, revocation list, TCB info or enclave identity.
#[derive(Clone, Debug)]
pub struct Endorsement(Content);

#[derive(Clone, Debug)]
enum Content {
    Certificate(Certificate),
    Crl(Crl),
    Statement(Subject, Statement),
}

/// What one of Intel's statements is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// The platforms that have this FMSPC.
    Platform([u8; 6]),
    QuotingEnclave,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Platform(fmspc) => write!(f, "TCB info for FMSPC {}", hex::encode(fmspc)),
            Self::QuotingEnclave => f.write_str("identity of the quoting enclave"),
        }
    }
}

/// A TCB info or an enclave identity. A later one sorts higher.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Statement {
    /// `tcbEvaluationDataNumber`, which rises whenever Intel asks for newer firmware.
    pub(super) evaluation: u32,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// The exact text that is signed.
    pub(super) text: String,
    pub(super) signature: Vec<u8>,
}

/// A statement as Intel's service sends it.
#[derive(Deserialize)]
struct Served<'a> {
    #[serde(borrow, rename = "tcbInfo", alias = "enclaveIdentity")]
    body: &'a RawValue,
    signature: String,
}

/// All the collateral of one quote in one file, as dcap-qvl saves it. Bytes are in hex.
#[derive(Deserialize)]
struct Bundle {
    root_ca_crl: String,
    pck_crl: String,
    tcb_info_issuer_chain: String,
    tcb_info: String,
    tcb_info_signature: String,
    qe_identity: String,
    qe_identity_signature: String,
}

fn from_hex(digits: &str, field: &str) -> Result<Vec<u8>, String> {
    hex::decode(digits.trim()).map_err(|_| format!("`{field}` is not in hex"))
}

impl Endorsement {
    /// Reads a file of AMD's or Intel's. `None` if it is of no such form.
    pub fn read(bytes: &[u8]) -> Option<Result<Vec<Self>, String>> {
        if let [SEQUENCE, 0x81..=0x83, ..] = bytes {
            return Self::from_der(bytes).ok().map(|one| Ok(vec![one]));
        }
        let text = text::decode(bytes);
        if text.contains("tcb_info_signature") {
            Some(Self::from_bundle(&text))
        } else if text.contains("\"tcbInfo\"") || text.contains("\"enclaveIdentity\"") {
            Some(Self::from_service(&text).map(|one| vec![one]))
        } else if text.contains("-----BEGIN ") && !text.trim_start().starts_with(['<', '{']) {
            Some(Self::from_pem(&text))
        } else {
            // A caching service gives the root's revocation list in hex.
            Self::from_der(&hex::decode(text.trim()).ok()?).ok().map(|one| Ok(vec![one]))
        }
    }

    fn from_der(der: &[u8]) -> Result<Self, String> {
        let certificate = Certificate::parse(der).map(Content::Certificate);
        let content = certificate.or_else(|_| Crl::parse(der).map(Content::Crl));
        content
            .map(Self)
            .map_err(|_| "it is neither a certificate nor a revocation list".to_owned())
    }

    fn from_pem(text: &str) -> Result<Vec<Self>, String> {
        let blocks = pem::parse_many(text).ok().filter(|blocks| !blocks.is_empty());
        blocks
            .ok_or("its PEM is damaged")?
            .iter()
            .map(|block| Self::from_der(block.contents()))
            .collect()
    }

    fn from_service(text: &str) -> Result<Self, String> {
        let Served { body, signature } =
            serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}"))?;
        Self::from_statement(body.get().to_owned(), &signature)
    }

    fn from_bundle(text: &str) -> Result<Vec<Self>, String> {
        let bundle: Bundle = if text.trim_start().starts_with('{') {
            serde_json::from_str(text).map_err(|error| format!("bad collateral: {error}"))?
        } else {
            yaml::document(&SourceFile::new("the collateral", text))
                .map_err(|why| why.to_string())?
        };
        let mut all = Self::from_pem(&bundle.tcb_info_issuer_chain)?;
        all.extend([
            Self::from_der(&from_hex(&bundle.root_ca_crl, "root_ca_crl")?)?,
            Self::from_der(&from_hex(&bundle.pck_crl, "pck_crl")?)?,
            Self::from_statement(bundle.tcb_info, &bundle.tcb_info_signature)?,
            Self::from_statement(bundle.qe_identity, &bundle.qe_identity_signature)?,
        ]);
        Ok(all)
    }

    fn from_statement(text: String, signature: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            id: String,
            fmspc: Option<String>,
            issue_date: Timestamp,
            next_update: Timestamp,
            tcb_evaluation_data_number: u32,
        }
        let head: Head =
            serde_json::from_str(&text).map_err(|error| format!("bad collateral: {error}"))?;
        let subject = match (head.id.as_str(), &head.fmspc) {
            ("TDX", Some(fmspc)) => Subject::Platform(
                from_hex(fmspc, "fmspc")?.try_into().map_err(|_| "`fmspc` is not 6 bytes")?,
            ),
            ("TD_QE", _) => Subject::QuotingEnclave,
            (other, _) => return Err(format!("it is collateral for {}, not TDX", quoted(other))),
        };
        let statement = Statement {
            evaluation: head.tcb_evaluation_data_number,
            start: head.issue_date,
            end: head.next_update,
            signature: from_hex(signature, "signature")?,
            text,
        };
        Ok(Self(Content::Statement(subject, statement)))
    }

    /// When it expires.
    pub fn end(&self) -> Timestamp {
        match &self.0 {
            Content::Certificate(Certificate { issued, .. }) | Content::Crl(Crl { issued, .. }) => {
                issued.end
            }
            Content::Statement(_, statement) => statement.end,
        }
    }

    /// Whether it may take the place of `stored`. That is so unless it is older, or about
    /// something else.
    pub fn may_replace(&self, stored: &Self) -> bool {
        match (&self.0, &stored.0) {
            (Content::Crl(new), Content::Crl(old)) => new.issued.start >= old.issued.start,
            (Content::Statement(subject, new), Content::Statement(earlier, old)) => {
                subject == earlier && (new.evaluation, new.start) >= (old.evaluation, old.start)
            }
            (Content::Certificate(_), Content::Certificate(_)) => true,
            _ => false,
        }
    }
}

/// A collection of [`Endorsement`]s. The order in which they are added changes nothing.
#[derive(Debug, Default)]
pub struct Collateral {
    /// By the chip's hardware id.
    vceks: BTreeMap<Vec<u8>, BTreeSet<Certificate>>,
    pub(super) certificates: BTreeSet<Certificate>,
    /// By issuer, oldest first.
    crls: BTreeMap<Vec<u8>, BTreeSet<Crl>>,
    statements: BTreeMap<Subject, BTreeSet<Statement>>,
}

impl Collateral {
    /// Adds an endorsement. It is verified when it is used.
    pub fn add(&mut self, endorsement: Endorsement) {
        match endorsement.0 {
            Content::Certificate(certificate) => match certificate.hardware_id() {
                Some(id) => self.vceks.entry(id.to_vec()).or_default().insert(certificate),
                None => self.certificates.insert(certificate),
            },
            Content::Crl(crl) => {
                self.crls.entry(crl.issued.issuer.clone()).or_default().insert(crl)
            }
            Content::Statement(subject, statement) => {
                self.statements.entry(subject).or_default().insert(statement)
            }
        };
    }

    /// Whether an endorsement leads to a root, through the certificates of this collection.
    pub fn is_authentic(&self, endorsement: &Endorsement, roots: &Roots) -> bool {
        let is_from_root = |issued: &Issued| {
            roots.of_amd().chain(roots.of_intel()).any(|root| root.has_issued(issued))
        };
        let mut others = self.certificates.iter().chain(AMD.iter());
        match &endorsement.0 {
            Content::Certificate(Certificate { issued, .. }) | Content::Crl(Crl { issued, .. }) => {
                is_from_root(issued)
                    || others
                        .any(|issuer| issuer.has_issued(issued) && is_from_root(&issuer.issued))
            }
            Content::Statement(_, statement) => {
                others.any(|signer| statement.is_signed_by(signer) && is_from_root(&signer.issued))
            }
        }
    }

    pub(super) fn vceks(&self, hardware_id: &[u8]) -> impl Iterator<Item = &Certificate> {
        self.vceks.get(hardware_id).into_iter().flatten()
    }

    /// Oldest first.
    pub(super) fn crls(&self, issuer: &[u8]) -> impl DoubleEndedIterator<Item = &Crl> {
        self.crls.get(issuer).into_iter().flatten()
    }

    /// Oldest first.
    pub(super) fn statements(
        &self,
        subject: Subject,
    ) -> impl DoubleEndedIterator<Item = &Statement> {
        self.statements.get(&subject).into_iter().flatten()
    }
}

impl Statement {
    pub(super) fn is_signed_by(&self, signer: &Certificate) -> bool {
        verifies(&ECDSA_P256_SHA256_FIXED, &signer.key, self.text.as_bytes(), &self.signature)
    }
}
