//! Enrolment: issuing a certificate to a node that has proved its name.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, RwLock};
use poolproof_engine::config::{Config, Pool};
use poolproof_engine::verify::Verified;
use poolproof_evidence::bounds::CLOCK_SKEW;
use poolproof_evidence::envelope::{CertificateAuthority, Chain};
use poolproof_evidence::hardware::tpm::TpmKeys;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Blob, Identity, TpmIdentity};
use poolproof_protocol::{Enrolment, Proof, TpmClaim};
use poolproof_site::NodeCa;
use tokio::runtime::Handle;

use super::{AgentApiError, VerifiedRequest, credential};
use crate::ingestor::{IngestError, Ingestor, Sender};
use crate::kubernetes::{Cluster, PodTokenError};
use crate::signer::{GateSigner, SubmitError};

pub struct Registrar {
    /// The file of the CA's key. It is read again when it changes.
    pub key_file: PathBuf,
    pub authority: RwLock<Arc<NodeCa>>,
    /// How long each certificate is valid.
    pub lifetime: SignedDuration,
    /// The service account whose pods may enrol their own nodes, as `NAMESPACE/NAME`.
    pub account: Option<String>,
    /// The root certificates of TPM makers. Without them, no TPM counts as certified.
    pub tpm_roots: Option<CertificateAuthority>,
}

/// How the sender has proved that it is the node.
enum BootstrapCredential {
    Token { digest: Digest, made_at: Timestamp },
    ServiceAccount { node_uid: String },
}

/// Serialises enrolments, so that one token cannot be used twice at once on this replica.
static ENROLMENT_LOCK: Mutex<()> = Mutex::new(());

impl Registrar {
    pub(crate) fn enrol(
        &self,
        signer: &GateSigner,
        ingestor: &Ingestor,
        cluster: Option<&Cluster>,
        verified: &VerifiedRequest,
    ) -> Result<Enrolment, AgentApiError> {
        let (node, credential_kind) =
            (&verified.request.node, self.check_credential(cluster, verified)?);
        let tpm = match &verified.request.tpm {
            None => None,
            Some(claim) => match self.check_tpm(verified, claim)? {
                Ok(proved) => Some(proved),
                Err(credential) => return Ok(Enrolment::Activate(credential)),
            },
        };
        let token = if let BootstrapCredential::Token { digest, .. } = credential_kind {
            Some(digest)
        } else {
            None
        };
        let node_uid = match &credential_kind {
            BootstrapCredential::ServiceAccount { node_uid } => Some(node_uid.clone()),
            BootstrapCredential::Token { .. } => cluster.and_then(|cluster| cluster.node_uid(node)),
        };
        let mut identity = Identity { key: verified.key, token, tpm, node_uid };

        let _lock = ENROLMENT_LOCK.lock();
        ingestor
            .load_from_replicas()
            .map_err(|problem| AgentApiError::Unavailable(problem.to_string()))?;
        let not_loaded = || AgentApiError::Unavailable(IngestError::NotLoaded.to_string());
        let snapshot = ingestor.snapshot().ok_or_else(not_loaded)?;
        let config = snapshot.config();
        let pool = super::pool_of(&snapshot, node)?;
        let earlier = snapshot.evidence().identity_of(&pool.name, node);
        if let Some(why) = deny_reason(config, &identity, &credential_kind, earlier) {
            tracing::warn!("refused to enrol {node}: {why}");
            return Err(AgentApiError::Refused(why.to_owned()));
        }
        if let (Some(old), BootstrapCredential::ServiceAccount { .. }) =
            (earlier.and_then(Verified::past_body), &credential_kind)
            && !is_made_again(&identity, old)
        {
            limit_trust_in_tpm(&mut identity, old);
        }
        let certificate = self.issue_certificate(config, pool, verified)?;
        // Date it after the earlier identity, even if another replica's clock was ahead.
        let after = earlier.and_then(|document| {
            document.observed_at().checked_add(SignedDuration::from_nanos(1)).ok()
        });
        let at = after.into_iter().fold(snapshot.now(), Ord::max);
        let record = || {
            let line = signer
                .sign(config, (&pool.name, Some(node)), at, identity)
                .map_err(|error| error.to_string())?;
            // Rate-limited like a node's own documents, since a node can ask to enrol again and again.
            match signer.submit(Sender::Other, std::slice::from_ref(&line)) {
                Ok(()) => Ok(line),
                Err(SubmitError::Rejected(why)) => {
                    Err(format!("the site rejects the gate's `identity`: {why}"))
                }
                Err(error) => Err(error.to_string()),
            }
        };
        let identity = record().map_err(AgentApiError::Unavailable)?;
        tracing::info!("enrolled {node} with the key {}", verified.key);
        Ok(Enrolment::Enrolled { certificate, identity })
    }
}

/// Whether the Node object has been deleted since `old`, which a kubelet cannot do itself.
fn is_made_again(new: &Identity, old: &Identity) -> bool {
    old.node_uid.as_ref().zip(new.node_uid.as_ref()).is_some_and(|(old, new)| old != new)
}

/// With the pod's token an intruder could add another machine's TPM. So a TPM that comes after the
/// first enrolment does not count as certified, and a person vouches for it in the inventory.
fn limit_trust_in_tpm(new: &mut Identity, old: &Identity) {
    if let Some(tpm) = &mut new.tpm {
        tpm.certified &= old.tpm.as_ref().is_some_and(|old| old.certified);
    }
}

/// Why the node may not enrol, if it may not. An attacker with root on a node has its pod's token,
/// so that token must not undo a revocation or change the TPM. It may add a first TPM.
fn deny_reason(
    config: &Config,
    new: &Identity,
    credential_kind: &BootstrapCredential,
    earlier: Option<&Verified>,
) -> Option<&'static str> {
    if config.is_revoked(new.key) {
        return Some("its key is revoked: remove the agent's key, and give it a new token");
    }
    let (earlier, old) = (earlier?, earlier?.past_body::<Identity>());
    let chip = |identity: &Identity| identity.tpm.as_ref().map(|tpm| tpm.endorsement_key);
    match (credential_kind, old) {
        // A retry of an enrolment whose response was lost.
        (BootstrapCredential::Token { .. }, Some(old))
            if (old.key, old.token, chip(old)) == (new.key, new.token, chip(new)) =>
        {
            None
        }
        (BootstrapCredential::Token { made_at, .. }, _) => {
            let is_token_used = earlier.observed_at() > *made_at
                || old.is_some_and(|identity| identity.token == new.token);
            is_token_used
                .then_some("the node has enrolled since the token was made, so it is spent")
        }
        (BootstrapCredential::ServiceAccount { .. }, Some(old)) if config.is_revoked(old.key) => {
            Some("its last key is revoked, so it needs a one-time token")
        }
        (BootstrapCredential::ServiceAccount { .. }, Some(old))
            if old.tpm.is_some() && chip(old) != chip(new) && !is_made_again(new, old) =>
        {
            Some("it enrolled with a TPM that it does not show now, so it needs a one-time token")
        }
        (BootstrapCredential::ServiceAccount { .. }, _) => None,
    }
}

impl Registrar {
    fn check_credential(
        &self,
        cluster: Option<&Cluster>,
        VerifiedRequest { request, at, .. }: &VerifiedRequest,
    ) -> Result<BootstrapCredential, AgentApiError> {
        match (&request.proof, cluster.zip(self.account.as_ref())) {
            (Some(Proof::Token(token)), _) => {
                let made_at = self.authority.read().check_token(token, &request.node, *at);
                let digest = Digest::of(token.as_bytes());
                Ok(BootstrapCredential::Token {
                    digest,
                    made_at: made_at.map_err(|error| AgentApiError::Refused(error.to_string()))?,
                })
            }
            (Some(Proof::ServiceAccount(token)), Some((cluster, account))) => {
                let review = Handle::current().block_on(cluster.verify_pod_token(
                    token,
                    account,
                    &request.node,
                ));
                let node_uid = review.map_err(|error| match error {
                    PodTokenError::Api(error) => AgentApiError::Unavailable(error.to_string()),
                    refusal => AgentApiError::Refused(refusal.to_string()),
                })?;
                Ok(BootstrapCredential::ServiceAccount { node_uid })
            }
            _ => {
                Err(AgentApiError::Refused("this gate enrols only by a one-time token".to_owned()))
            }
        }
    }

    /// Checks a TPM's claim. An inner `Err` is the activation challenge, which the TPM must decrypt first.
    fn check_tpm(
        &self,
        verified: &VerifiedRequest,
        claim: &TpmClaim,
    ) -> Result<Result<TpmIdentity, Blob>, AgentApiError> {
        let keys = TpmKeys::read(&claim.attestation_key.0, &claim.endorsement_key.0)
            .map_err(AgentApiError::Malformed)?;
        if let Some(makers) = &self.tpm_roots {
            let certificate = claim
                .certificate
                .as_ref()
                .ok_or("it has no endorsement key certificate".to_owned());
            certificate
                .and_then(|certificate| keys.check_certificate(&certificate.0, makers, verified.at))
                .map_err(|why| {
                    AgentApiError::Refused(format!(
                        "no maker in --tpm-roots vouches for the TPM: {why}"
                    ))
                })?;
        }
        let (node, key, name) = (&verified.request.node, verified.key, hex::encode(&keys.name));
        let secret = self
            .authority
            .read()
            .secret(&format!("activation {node} {key} {name} {}", keys.endorsement));
        match &claim.secret {
            None => {
                Ok(Err(Blob(credential::seal(&keys, &secret).map_err(AgentApiError::Malformed)?)))
            }
            Some(found) if Digest::of(&found.0) == Digest::of(&secret) => Ok(Ok(TpmIdentity {
                key: keys.attestation,
                endorsement_key: keys.endorsement,
                certified: self.tpm_roots.is_some(),
            })),
            Some(_) => Err(AgentApiError::Refused(
                "TPM credential activation failed: the secret does not match".to_owned(),
            )),
        }
    }

    /// Whether a certificate should be renewed. Renewing after a third of its validity leaves time
    /// for an outage. One from an earlier CA is renewed at once, so that the site can drop that.
    pub(super) fn is_due(&self, verified: &VerifiedRequest, end: Timestamp) -> bool {
        end.duration_since(verified.at) < self.lifetime / 3 * 2
            || !verified
                .envelope
                .chains()
                .any(|chain| self.authority.read().has_issued(chain, verified.at))
    }

    pub(super) fn issue_certificate(
        &self,
        config: &Config,
        pool: &Pool,
        verified: &VerifiedRequest,
    ) -> Result<String, AgentApiError> {
        let issue = || {
            let moment = |offset| {
                verified.at.checked_add(offset).map_err(|error: jiff::Error| error.to_string())
            };
            let lifetime = moment(-CLOCK_SKEW)?..moment(self.lifetime)?;
            let certificate = self
                .authority
                .read()
                .issue(&verified.request.node, &verified.request.key, Some(lifetime))
                .map_err(|error| error.to_string())?;
            let chain = Chain::from_pem(&certificate)?;
            let mut signers = config.signers().filter(|signer| signer.pools.contains(&pool.name));
            if !signers.any(|signer| {
                signer.binds_certificates_to_nodes() && signer.trusts(&chain, verified.at)
            }) {
                return Err(format!("no signer of `{}` has the gate's CA as its `ca`", pool.name));
            }
            Ok(certificate)
        };
        issue().map_err(AgentApiError::Unavailable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_token_keeps_a_tpm_certified_and_cannot_make_it_so() {
        let key = Digest::of(b"key");
        let with = |certified: Option<bool>| {
            let tpm =
                certified.map(|certified| TpmIdentity { key, endorsement_key: key, certified });
            Identity { node_uid: None, key, token: None, tpm }
        };
        let results = [None, Some(false), Some(true)].map(|before| {
            let mut new = with(Some(true));
            limit_trust_in_tpm(&mut new, &with(before));
            new.tpm.unwrap().certified
        });
        assert_eq!(results, [false, false, true]);
    }
}
