//! Giving a node a certificate for its own name.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use poolproof_engine::bounds::CLOCK_SKEW;
use poolproof_engine::config::{Config, Pool};
use poolproof_engine::envelope::{Authority, Chain};
use poolproof_engine::evidence::{Body, Identity, TpmFile, TpmIdentity};
use poolproof_engine::hardware::tpm::TpmKeys;
use poolproof_engine::syntax::Digest;
use poolproof_engine::verify::Verified;
use poolproof_site::NodeAuthority;
use tokio::runtime::Handle;

use super::{Heard, Unserved, credential};
use crate::keeper::Sender;
use crate::log::{self, Severity};
use crate::protocol::{Enrolment, Proof, TpmClaim};
use crate::service::Gate;

pub struct Registrar {
    pub authority: NodeAuthority,
    /// That of each certificate.
    pub life: SignedDuration,
    /// The service account whose pods may enrol their own nodes, as `NAMESPACE/NAME`.
    pub account: Option<String>,
    /// The makers of TPMs. Left out, no TPM counts as certified.
    pub tpm_roots: Option<Authority>,
}

/// What has shown that the sender is the node.
enum Warrant {
    Token { digest: Digest, made_at: Timestamp },
    Cluster,
}

/// Two uses of one token must not both find it unused.
static DESK: Mutex<()> = Mutex::new(());

pub(crate) fn enrol(gate: &Gate, heard: &Heard) -> Result<Enrolment, Unserved> {
    let (Some(registrar), Some(notary)) = (&gate.registrar, &gate.notary) else {
        return Err(Unserved::Refused("the gate was started without --enrol-key".to_owned()));
    };
    let (node, warrant) = (&heard.petition.node, registrar.warrant(gate, heard)?);
    let tpm = match &heard.petition.tpm {
        None => None,
        Some(claim) => match registrar.examine(heard, claim)? {
            Ok(proved) => Some(proved),
            Err(credential) => return Ok(Enrolment::Activate(credential)),
        },
    };
    let token = if let Warrant::Token { digest, .. } = warrant { Some(digest) } else { None };
    let identity = Identity { key: heard.key, token, tpm };

    let _alone = DESK.lock();
    gate.keeper.share().map_err(Unserved::Unable)?;
    let snapshot = gate.ready().map_err(|why| Unserved::Unable(why.to_owned()))?;
    let config = snapshot.config();
    let pool = config.pool_of(node);
    let pool = pool.ok_or_else(|| Unserved::Refused(format!("no pool has the node `{node}`")))?;
    let earlier = snapshot.decider.evidence.history(&pool.name, Some(node), &Identity::KIND).next();
    if let Some(why) = objection(config, &identity, &warrant, earlier) {
        log::event(Severity::Warning, &format!("refused to enrol {node}: {why}"));
        return Err(Unserved::Refused(why.to_owned()));
    }
    let certificate = registrar.certify(config, pool, heard)?;
    // It must replace the earlier one, whatever the clock of the replica that signed that.
    let after =
        earlier.and_then(|it| it.observed_at().checked_add(SignedDuration::from_nanos(1)).ok());
    let at = after.into_iter().fold(Timestamp::now(), Ord::max);
    let record = || {
        let line = notary.sign(config, (&pool.name, Some(node)), at, identity)?;
        let accepted = gate.store_for(Sender::Other, std::slice::from_ref(&line))?;
        accepted
            .map(|()| line)
            .map_err(|why| format!("the site rejects the gate's `identity`: {why}"))
    };
    let identity = record().map_err(Unserved::Unable)?;
    log::event(Severity::Info, &format!("enrolled {node} with the key {}", heard.key));
    Ok(Enrolment::Enrolled { certificate, identity })
}

/// A node that was rooted still has its pod's token, so that must not undo a revocation, or
/// exchange the TPM for one of the intruder's.
fn objection(
    config: &Config,
    new: &Identity,
    warrant: &Warrant,
    earlier: Option<&Verified>,
) -> Option<&'static str> {
    if config.is_revoked(new.key) {
        return Some("its key is revoked: remove the agent's key, and give it a new token");
    }
    let (earlier, old) = (earlier?, earlier?.body::<Identity>());
    let chip = |identity: &Identity| identity.tpm.as_ref().map(|tpm| tpm.endorsement_key);
    match (warrant, old) {
        // Its answer was lost.
        (Warrant::Token { .. }, Some(old))
            if (old.key, old.token, chip(old)) == (new.key, new.token, chip(new)) =>
        {
            None
        }
        (Warrant::Token { made_at, .. }, _) => {
            let is_spent =
                earlier.observed_at() > *made_at || old.is_some_and(|it| it.token == new.token);
            is_spent.then_some("the node has enrolled since the token was made, so it is spent")
        }
        (Warrant::Cluster, Some(old)) if config.is_revoked(old.key) => {
            Some("its last key is revoked, so it needs a one-time token")
        }
        (Warrant::Cluster, Some(old)) if chip(old) != chip(new) => {
            Some("it enrolled with another TPM, or with none, so it needs a one-time token")
        }
        (Warrant::Cluster, _) => None,
    }
}

impl Registrar {
    fn warrant(
        &self,
        gate: &Gate,
        Heard { petition, at, .. }: &Heard,
    ) -> Result<Warrant, Unserved> {
        match (&petition.proof, gate.cluster.as_ref().zip(self.account.as_ref())) {
            (Some(Proof::Token(token)), _) => {
                let made_at = self.authority.check_token(token, &petition.node, *at);
                let digest = Digest::of(token.as_bytes());
                Ok(Warrant::Token { digest, made_at: made_at.map_err(Unserved::Refused)? })
            }
            (Some(Proof::ServiceAccount(token)), Some((cluster, account))) => {
                Handle::current().block_on(cluster.vouch(token, account, &petition.node))?;
                Ok(Warrant::Cluster)
            }
            _ => Err(Unserved::Refused("this gate enrols only by a one-time token".to_owned())),
        }
    }

    /// What is proved of a TPM, or else the credential that it must open first.
    fn examine(
        &self,
        heard: &Heard,
        claim: &TpmClaim,
    ) -> Result<Result<TpmIdentity, TpmFile>, Unserved> {
        let keys = TpmKeys::read(&claim.attestation_key.0, &claim.endorsement_key.0)
            .map_err(Unserved::Malformed)?;
        if let Some(makers) = &self.tpm_roots {
            let certificate =
                claim.certificate.as_ref().ok_or("it holds no certificate".to_owned());
            certificate
                .and_then(|certificate| keys.check_certificate(&certificate.0, makers, heard.at))
                .map_err(|why| {
                    Unserved::Refused(format!("no maker in --tpm-roots vouches for the TPM: {why}"))
                })?;
        }
        let (node, key, name) = (&heard.petition.node, heard.key, hex::encode(&keys.name));
        let secret =
            self.authority.secret(&format!("activation {node} {key} {name} {}", keys.endorsement));
        match &claim.secret {
            None => {
                Ok(Err(TpmFile(credential::seal(&keys, &secret).map_err(Unserved::Malformed)?)))
            }
            Some(found) if Digest::of(&found.0) == Digest::of(&secret) => Ok(Ok(TpmIdentity {
                key: keys.attestation,
                endorsement_key: keys.endorsement,
                certified: self.tpm_roots.is_some(),
            })),
            Some(_) => Err(Unserved::Refused("the TPM did not open the credential".to_owned())),
        }
    }

    /// Whether a third of a certificate's life has passed, which leaves long enough for an outage.
    pub(super) fn is_due(&self, end: Timestamp, at: Timestamp) -> bool {
        end.duration_since(at) < self.life / 3 * 2
    }

    pub(super) fn certify(
        &self,
        config: &Config,
        pool: &Pool,
        heard: &Heard,
    ) -> Result<String, Unserved> {
        let issue = || {
            let moment =
                |offset| heard.at.checked_add(offset).map_err(|it: jiff::Error| it.to_string());
            let life = moment(-CLOCK_SKEW)?..moment(self.life)?;
            let certificate =
                self.authority.issue(&heard.petition.node, &heard.petition.key, Some(life))?;
            let chain = Chain::from_pem(&certificate)?;
            let mut signers = config.signers().filter(|it| it.pools.contains(&pool.name));
            if !signers.any(|it| it.is_bound_by_certificate() && it.trusts(&chain, heard.at)) {
                return Err(format!(
                    "no signer of `{}` has the gate's authority as its `ca`",
                    pool.name
                ));
            }
            Ok(certificate)
        };
        issue().map_err(Unserved::Unable)
    }
}
