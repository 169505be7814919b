//! Sigstore bundles, as far as a key can verify them. Log entries and timestamps are not checked.

use std::io::{self, Read};
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{Context, SHA256, SHA384, SHA512};
use serde::{Deserialize, Serialize};

use super::dsse::{WireEnvelope, decode_base64};
use super::{Chain, Envelope, PublicKey, Refusal, Statement};
use crate::syntax::wording::quoted;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const OLDER_MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle+json;version=";

/// A signature with the material to verify it.
#[derive(Clone, Debug)]
pub enum Bundle {
    /// A statement about one or more artifacts.
    Attestation(Envelope),
    /// A signature over the artifact itself, with an unsigned hint at its digest.
    Message { signature: Vec<u8>, claimed: ArtifactDigests },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireMaterial {
    #[serde(skip_serializing_if = "Option::is_none")]
    public_key: Option<WireKey>,
    #[serde(skip_serializing)]
    certificate: Option<WireCertificate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    x509_certificate_chain: Option<WireChain>,
}

#[derive(Serialize, Deserialize)]
struct WireKey {
    hint: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireCertificate {
    raw_bytes: String,
}

#[derive(Serialize, Deserialize)]
struct WireChain {
    #[serde(default)]
    certificates: Vec<WireCertificate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireMessage {
    signature: String,
    message_digest: Option<WireDigest>,
}

#[derive(Deserialize)]
struct WireDigest {
    algorithm: String,
    digest: String,
}

/// The artifact that a bundle is checked against.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Content(&'a [u8]),
    Digests(&'a ArtifactDigests),
}

/// An artifact's digests, as pairs of algorithm and lower-case hex.
#[derive(Clone, Debug, Default)]
pub struct ArtifactDigests(Vec<(&'static str, String)>);

static HASHES: [(&str, &str, &ring::digest::Algorithm); 3] = [
    ("sha256", "SHA2_256", &SHA256),
    ("sha384", "SHA2_384", &SHA384),
    ("sha512", "SHA2_512", &SHA512),
];

impl Bundle {
    pub(super) fn from_wire(
        media_type: &str,
        material: WireMaterial,
        envelope: Option<WireEnvelope>,
        message: Option<WireMessage>,
    ) -> Result<Self, String> {
        let version = media_type.strip_prefix(OLDER_MEDIA_TYPE);
        if media_type != MEDIA_TYPE && !matches!(version, Some("0.1" | "0.2" | "0.3")) {
            return Err(format!("unsupported: the bundle type {}", quoted(media_type)));
        }
        match (envelope, message) {
            (Some(wire), None) if wire.signatures.len() == 1 => {
                let listed =
                    material.x509_certificate_chain.into_iter().flat_map(|c| c.certificates);
                let certificates = material.certificate.into_iter().chain(listed);
                let ders = certificates.map(|entry| decode_base64("rawBytes", &entry.raw_bytes));
                let chain = Chain::from_der(ders.collect::<Result<_, _>>()?)?;
                let mut envelope = Envelope::from_wire(wire)?;
                for signature in &mut envelope.signatures {
                    signature.chain = chain.clone();
                }
                Ok(Self::Attestation(envelope))
            }
            (Some(_), None) => {
                Err("a bundle's envelope must have exactly one signature".to_owned())
            }
            (None, Some(message)) => {
                let mut claimed = ArtifactDigests::default();
                if let Some(hint) = message.message_digest {
                    let known = HASHES.iter().find(|(_, wire, _)| *wire == hint.algorithm);
                    let (name, ..) = known.ok_or_else(|| {
                        format!("unsupported: the hash {}", quoted(&hint.algorithm))
                    })?;
                    claimed.0.push((name, hex::encode(decode_base64("digest", &hint.digest)?)));
                }
                Ok(Self::Message {
                    signature: decode_base64("signature", &message.signature)?,
                    claimed,
                })
            }
            _ => Err("a bundle must hold one of `dsseEnvelope` and `messageSignature`".to_owned()),
        }
    }

    /// Wraps an envelope of ours as one line of JSON that cosign can verify.
    pub fn wrap(envelope: &Envelope) -> Result<String, serde_json::Error> {
        let mut material = WireMaterial::default();
        let mut media_type = MEDIA_TYPE.to_owned();
        for signature in &envelope.signatures {
            if signature.chain.is_empty() {
                let hint = signature.key_hint.map(|hint| STANDARD.encode(hint.bytes()));
                material.public_key = Some(WireKey { hint });
            } else {
                let encode = |der| WireCertificate { raw_bytes: STANDARD.encode(der) };
                let certificates = signature.chain.0.iter().map(encode).collect();
                material.x509_certificate_chain = Some(WireChain { certificates });
                // Version 0.3 has room for a lone certificate only.
                media_type = format!("{OLDER_MEDIA_TYPE}0.2");
            }
        }
        serde_json::to_string(&serde_json::json!({
            "mediaType": media_type,
            "verificationMaterial": material,
            "dsseEnvelope": envelope.to_wire(false),
        }))
    }

    /// Checks that `key` vouches for `target`, and names the signature's scheme.
    pub fn verify(
        &self,
        key: &PublicKey,
        target: Target<'_>,
        predicate_type: Option<&str>,
    ) -> Result<&'static str, Refusal> {
        let invalid = |why: &str| Err(Refusal::Invalid(why.to_owned()));
        let digests = match target {
            Target::Digests(digests) => digests.clone(),
            Target::Content(bytes) => ArtifactDigests::read(bytes).unwrap_or_default(),
        };
        match (self, target) {
            (Self::Attestation(envelope), _) => {
                let scheme = envelope.verify(key)?;
                let statement = Statement::in_envelope(envelope).map_err(Refusal::Invalid)?;
                if predicate_type.is_some_and(|wanted| wanted != statement.predicate_type) {
                    return invalid(&format!(
                        "the signed predicate type is {}",
                        quoted(&statement.predicate_type)
                    ));
                }
                let mut signed = statement.subject.iter().flat_map(|subject| &subject.digest);
                if !signed.any(|(algorithm, digits)| digests.include(algorithm, digits)) {
                    return invalid("the artifact is not among the statement's subjects");
                }
                Ok(scheme)
            }
            (Self::Message { .. }, _) if predicate_type.is_some() => {
                invalid("it is a plain signature, with no predicate type")
            }
            (Self::Message { .. }, Target::Digests(_)) => Err(Refusal::Unsupported(
                "checking a plain signature from a digest; give the artifact itself".to_owned(),
            )),
            (Self::Message { signature, claimed }, Target::Content(bytes)) => {
                if !claimed.0.iter().all(|(algorithm, digits)| digests.include(algorithm, digits)) {
                    return invalid("the artifact's digest is not the one in the bundle");
                }
                key.verify(bytes, signature)
            }
        }
    }
}

impl ArtifactDigests {
    /// Hashes an artifact with each algorithm that we accept.
    pub fn read(mut artifact: impl Read) -> io::Result<Self> {
        let mut contexts = HASHES.map(|(name, _, algorithm)| (name, Context::new(algorithm)));
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = artifact.read(&mut buffer)?;
            let Some(block) = buffer.get(..length).filter(|block| !block.is_empty()) else { break };
            contexts.iter_mut().for_each(|(_, context)| context.update(block));
        }
        Ok(Self(contexts.map(|(name, context)| (name, hex::encode(context.finish()))).into()))
    }

    fn include(&self, algorithm: &str, digits: &str) -> bool {
        self.0.iter().any(|(name, own)| *name == algorithm && own == digits)
    }
}

impl FromStr for ArtifactDigests {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once(':').and_then(|(name, digits)| {
            let (name, _, algorithm) = HASHES.iter().find(|(known, ..)| *known == name)?;
            let bytes = hex::decode(digits).ok().filter(|b| b.len() == algorithm.output_len())?;
            Some(Self(vec![(name, hex::encode(bytes))]))
        });
        parsed.ok_or_else(|| {
            "write `sha256:`, `sha384:` or `sha512:` and the whole digest in hex".to_owned()
        })
    }
}
