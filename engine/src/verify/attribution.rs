//! Finds which of a site's signers made a signature.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use poolproof_evidence::envelope::{
    CertificateAuthority, Chain, Envelope, PublicKey, SignatureError, ValidatedLeaf,
};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Header, Kind};

use crate::config::{Config, Signer};
use crate::verify::VerifyError;

/// A signer whose signature verified.
pub(super) struct VerifiedSigner<'a> {
    pub(super) signer: &'a Signer,
    pub(super) key: Digest,
    /// When its certificate expires.
    pub(super) until: Timestamp,
    /// The names in its certificate, if it signed with one.
    certified_as: Option<Vec<String>>,
}

impl VerifiedSigner<'_> {
    fn covers(&self, kind: &Kind, header: &Header) -> Result<(), VerifyError> {
        self.signer.may_sign(kind, &header.pool, header.node.as_ref()).map_err(|scope| {
            VerifyError::NotAuthorised { signer: self.signer.name.clone(), scope }
        })?;
        self.is_certified_for(header)
    }

    /// Checks the name and the expiry of its certificate, if it signed with one.
    fn is_certified_for(&self, header: &Header) -> Result<(), VerifyError> {
        let Some(names) = &self.certified_as else { return Ok(()) };
        let wanted: Vec<&str> = match self.signer.certificate_names.as_slice() {
            [] => header.node.iter().map(|node| node.as_str()).collect(),
            listed => listed.iter().map(String::as_str).collect(),
        };
        if !names.iter().any(|name| wanted.contains(&name.as_str())) {
            let expected = wanted.into_iter().map(str::to_owned).collect();
            return Err(VerifyError::WrongCertificateName { names: names.clone(), expected });
        }
        if header.observed_at > self.until {
            return Err(VerifyError::CertificateExpired(self.until));
        }
        Ok(())
    }
}

/// Results of certificate validation, by signer name and chain.
type CheckedChains<'a> = HashMap<(&'a str, Chain), Result<ValidatedLeaf, SignatureError>>;

type Attempt<'a> = Result<VerifiedSigner<'a>, VerifyError>;

pub(super) struct SignerResolver<'a> {
    config: &'a Config,
    at: Timestamp,
    /// False to find who signed a document even if their key has been revoked since.
    heeds_revocations: bool,
    /// Cached, since a node sends the same chain with each document.
    chains: Mutex<CheckedChains<'a>>,
}

impl<'a> SignerResolver<'a> {
    pub(super) fn new(config: &'a Config, at: Timestamp) -> Self {
        Self { config, at, heeds_revocations: true, chains: Mutex::default() }
    }

    pub(super) fn ignoring_revocations(config: &'a Config, at: Timestamp) -> Self {
        Self { heeds_revocations: false, ..Self::new(config, at) }
    }

    fn is_revoked(&self, key: Digest) -> bool {
        self.heeds_revocations && self.config.is_revoked(key)
    }

    /// Each signer of this envelope who may sign the kind for the node, in any pool.
    pub(super) fn signers_of(
        &self,
        envelope: &Envelope,
        kind: &Kind,
        header: &Header,
    ) -> Vec<VerifiedSigner<'a>> {
        let entitled = self.config.signers.candidates_for(header.node.as_ref()).filter(|signer| {
            let may_sign = |pool| signer.may_sign(kind, pool, header.node.as_ref()).is_ok();
            signer.pools.iter().any(may_sign)
        });
        let signers = self.attempts(envelope, entitled).into_iter().flatten();
        signers.filter(|signed_by| signed_by.is_certified_for(header).is_ok()).collect()
    }

    /// Finds an authorised signer of this document. Otherwise returns the most specific error.
    pub(super) fn authorised_signer(
        &self,
        envelope: &Envelope,
        kind: &Kind,
        header: &Header,
    ) -> Attempt<'a> {
        let check = |attempt: Attempt<'a>| {
            attempt.and_then(|signed_by| signed_by.covers(kind, header).map(|()| signed_by))
        };
        let authorised = self.config.signers.authorised(kind, &header.pool, header.node.as_ref());
        let attempts = self.attempts(envelope, authorised.into_iter());
        // With several valid signatures, take the one that expires last, so that their order does
        // not matter.
        let best = attempts
            .into_iter()
            .filter_map(|attempt| check(attempt).ok())
            .max_by_key(|signed_by| signed_by.until);
        match best {
            Some(signed_by) => Ok(signed_by),
            None => check(self.any_signer(envelope)),
        }
    }

    /// Finds any of the site's signers who signed this, authorised or not.
    pub(super) fn any_signer(&self, envelope: &Envelope) -> Attempt<'a> {
        if envelope.signatures.is_empty() {
            return Err(VerifyError::Unsigned);
        }
        let attempts = self.attempts(envelope, self.config.signers.iter());
        attempts.into_iter().min_by_key(Result::is_err).unwrap_or(Err(VerifyError::BadSignature))
    }

    /// One result for each key that verifies a signature, and for each certificate that was
    /// rejected.
    fn attempts(
        &self,
        envelope: &Envelope,
        signers: impl Iterator<Item = &'a Signer>,
    ) -> Vec<Attempt<'a>> {
        let message = envelope.signed_bytes();
        let mut attempts = Vec::new();
        for signer in signers {
            for signature in &envelope.signatures {
                let signed_by = |key: &PublicKey| match key.verify(&message, &signature.bytes) {
                    Err(SignatureError::Invalid(_)) => None,
                    Err(unsupported) => Some(Err(unsupported.into())),
                    Ok(_) if self.is_revoked(key.fingerprint()) => {
                        Some(Err(VerifyError::RevokedKey(key.fingerprint())))
                    }
                    Ok(_) => Some(Ok(key.fingerprint())),
                };
                let hinted =
                    signer.keys.iter().find(|key| Some(key.fingerprint()) == signature.key_hint);
                if let Some(outcome) = hinted.into_iter().chain(&signer.keys).find_map(signed_by) {
                    attempts.push(outcome.map(|key| VerifiedSigner {
                        signer,
                        key,
                        until: Timestamp::MAX,
                        certified_as: None,
                    }));
                }
                let Some(authority) =
                    signer.authority.as_ref().filter(|_| !signature.chain.is_empty())
                else {
                    continue;
                };
                attempts.extend(match self.validate(signer, authority, &signature.chain) {
                    Ok(ValidatedLeaf { key, names, until }) => signed_by(&key).map(|outcome| {
                        outcome.map(|key| VerifiedSigner {
                            signer,
                            key,
                            until,
                            certified_as: Some(names),
                        })
                    }),
                    Err(refusal) => Some(Err(refusal.into())),
                });
            }
        }
        attempts
    }

    fn validate(
        &self,
        signer: &'a Signer,
        authority: &CertificateAuthority,
        chain: &Chain,
    ) -> Result<ValidatedLeaf, SignatureError> {
        let known = || self.chains.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = (signer.name.as_str(), chain.clone());
        if let Some(outcome) = known().get(&entry) {
            return outcome.clone();
        }
        let outcome = authority.validate(chain, self.at, &|key| self.is_revoked(key));
        known().insert(entry, outcome.clone());
        outcome
    }
}
