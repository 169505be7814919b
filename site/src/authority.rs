//! The certificate authority for nodes. Each certificate is valid for one node's evidence only.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use poolproof_evidence::NodeName;
use poolproof_evidence::bounds::POLICY_FILE_BYTES;
use poolproof_evidence::envelope::{Algorithm, CertificateAuthority, Chain, SigningKey};
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_files as files;
use poolproof_files::NewFiles;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SubjectPublicKeyInfo,
};

const TOKEN_MARK: &str = "poolproof1";

/// The authority's key, `NAME.key`, with its certificate `NAME.pem`.
pub struct NodeCa {
    issuer: Issuer<'static, KeyPair>,
    key: SigningKey,
    /// Its own certificate. While a CA is replaced, the file holds another too.
    root: CertificateAuthority,
}

/// Why a bootstrap token does not let a node enrol.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token is not one that this gate's authority made")]
    Forged,
    #[error("the token is for `{0}`")]
    OtherNode(NodeName),
    #[error("the token ended at {0:.0}")]
    Expired(Timestamp),
}

/// Why a certificate cannot be issued, as for a malformed public key.
#[derive(Debug, thiserror::Error)]
#[error("cannot make a certificate: {0}")]
pub struct IssueError(#[from] rcgen::Error);
fn issue_error_text(error: rcgen::Error) -> String {
    IssueError(error).to_string()
}

impl NodeCa {
    /// Generates an authority, and adds its two files to `files`.
    pub fn generate(stem: &Path, files: &mut NewFiles) -> Result<Self, Problem> {
        let mut make = || {
            let pem = SigningKey::generate_pem(Algorithm::Ed25519)?;
            let (pair, key) =
                (KeyPair::from_pem(&pem).map_err(issue_error_text)?, SigningKey::from_pem(&pem)?);
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, "poolproof nodes");
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            let certificate = params.self_signed(&pair).map_err(issue_error_text)?;
            files.add(stem.with_added_extension("pem"), certificate.pem());
            files.add_secret(stem.with_added_extension("key"), pem);
            Ok(Self {
                issuer: Issuer::new(params, pair),
                key,
                root: CertificateAuthority::from_pem(&certificate.pem())?,
            })
        };
        make().map_err(|why: String| Problem::new(files::name_of(stem), why))
    }

    pub fn read(key_file: &Path) -> Result<Self, Problem> {
        let private = files::read_source(key_file, POLICY_FILE_BYTES)?;
        let key =
            SigningKey::from_pem(&private.text).map_err(|why| Problem::new(&private.name, why))?;
        let hint = "an authority's certificate lies beside its key; `poolproof key ca` makes both";
        let public = files::read_source(&key_file.with_extension("pem"), POLICY_FILE_BYTES);
        let public = public.map_err(|problem| problem.with_hint(hint.to_owned()))?;
        let read = || {
            let is_own = |block: &&str| {
                Chain::from_pem(block)
                    .and_then(|chain| chain.leaf_key())
                    .is_ok_and(|found| found == *key.public_key())
            };
            Chain::from_pem(&public.text)?;
            let own = public.text.split_inclusive("-----END CERTIFICATE-----").find(is_own);
            let own =
                own.ok_or_else(|| format!("it is not the certificate of {}", private.name))?.trim();
            let pair = KeyPair::from_pem(&private.text).map_err(issue_error_text)?;
            Ok::<_, String>((
                Issuer::from_ca_cert_pem(own, pair).map_err(issue_error_text)?,
                CertificateAuthority::from_pem(own)?,
            ))
        };
        let (issuer, root) = read().map_err(|why| Problem::new(&public.name, why))?;
        Ok(Self { issuer, key, root })
    }

    pub fn has_issued(&self, chain: &Chain, at: Timestamp) -> bool {
        self.root.validate(chain, at, &|_| false).is_ok()
    }

    /// A certificate such as it would issue, to try on a site's signers.
    pub fn sample(&self) -> Option<Chain> {
        Chain::from_pem(&self.issue(&"sample".parse().ok()?, &self.key.public_pem(), None).ok()?)
            .ok()
    }

    /// Issues a certificate for a public key, both in PEM. Without `life`, it never expires.
    pub fn issue(
        &self,
        node: &NodeName,
        public_key: &str,
        lifetime: Option<Range<Timestamp>>,
    ) -> Result<String, IssueError> {
        let mut params = CertificateParams::new([node.to_string()])?;
        params.distinguished_name.push(DnType::CommonName, node.as_str());
        if let Some(Range { start, end }) = lifetime {
            let since_1970 =
                |time: Timestamp| Duration::from_secs(time.as_second().max(0).unsigned_abs());
            let time = |time| rcgen::date_time_ymd(1970, 1, 1) + since_1970(time);
            (params.not_before, params.not_after) = (time(start), time(end));
            let serial = Digest::of(format!("{node} {public_key} {start}").as_bytes());
            params.serial_number = serial.bytes().get(..16).map(|bytes| bytes.to_vec().into());
        }
        let key = SubjectPublicKeyInfo::from_pem(public_key)?;
        Ok(params.signed_by(&key, &self.issuer)?.pem())
    }

    /// A secret derived from the authority's key and `context`.
    pub fn secret(&self, context: &str) -> [u8; 32] {
        self.key.derive(context)
    }

    /// A bootstrap token with which one node can enrol.
    pub fn invite(&self, node: &NodeName, lifetime: Range<Timestamp>) -> String {
        let (start, end) = (lifetime.start.as_millisecond(), lifetime.end.as_millisecond());
        let claim = format!("{TOKEN_MARK}:{node}:{start}:{end}");
        format!("{claim}:{}", hex::encode(self.secret(&claim)))
    }

    /// Checks that a token is valid for this node now, and returns when it was made.
    pub fn check_token(
        &self,
        token: &str,
        node: &NodeName,
        at: Timestamp,
    ) -> Result<Timestamp, TokenError> {
        let time = |text: &str| Timestamp::from_millisecond(text.parse().ok()?).ok();
        let claim = match token.split(':').collect::<Vec<_>>().as_slice() {
            [TOKEN_MARK, node, start, end, _] => node.parse().ok().zip(time(start).zip(time(end))),
            _ => None,
        };
        // Compare digests, so that timing reveals nothing about the right token.
        let is_ours = |(node, (start, end)): &(NodeName, _)| {
            Digest::of(self.invite(node, *start..*end).as_bytes()) == Digest::of(token.as_bytes())
        };
        match claim.filter(is_ours) {
            None => Err(TokenError::Forged),
            Some((other, _)) if other != *node => Err(TokenError::OtherNode(other)),
            Some((_, (_, end))) if end < at => Err(TokenError::Expired(end)),
            Some((_, (start, _))) => Ok(start),
        }
    }
}
