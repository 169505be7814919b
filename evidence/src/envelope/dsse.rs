//! The Dead Simple Signing Envelope.

use base64::Engine as _;
use base64::engine::general_purpose::{
    STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT,
};
use serde::{Deserialize, Serialize};

use super::{Chain, Names, PublicKey, SignatureError, SigningKey};
use crate::bounds;
use crate::syntax::Digest;

pub(super) const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A DSSE envelope whose signatures have not been verified.
#[derive(Clone, Debug)]
pub struct Envelope {
    payload_type: String,
    payload: Vec<u8>,
    /// Its signatures.
    pub signatures: Vec<Signature>,
    /// The names that the payload's opaque ids stand for.
    pub names: Names,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub bytes: Vec<u8>,
    /// Unsigned, so it only says which key to try first.
    pub key_hint: Option<Digest>,
    pub chain: Chain,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireEnvelope {
    pub(super) payload_type: String,
    pub(super) payload: String,
    pub signatures: Vec<WireSignature>,
    #[serde(default, skip_serializing_if = "Names::is_empty")]
    pub(super) poolproof_names: Names,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WireSignature {
    sig: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    keyid: Option<String>,
    /// PEM text, as slsa-github-generator and poolproof write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    cert: Option<String>,
    /// Base64 of PEM, as Witness writes it.
    #[serde(skip_serializing)]
    certificate: Option<String>,
    #[serde(skip_serializing)]
    intermediates: Option<Vec<String>>,
}

pub(crate) fn decode_base64(field: &str, text: &str) -> Result<Vec<u8>, String> {
    let decode = |text: &str| {
        STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
    };
    // The `base64` program breaks its output into lines.
    decode(text)
        .or_else(|_| decode(&text.replace(['\n', '\r'], "")))
        .map_err(|_| format!("`{field}` is not base64"))
}

impl WireSignature {
    /// `None` for a signature that cannot be decoded, so that the others can still be verified.
    fn decode(&self) -> Result<Option<Signature>, String> {
        let witness = self.certificate.iter().chain(self.intermediates.iter().flatten());
        let witness =
            witness.filter_map(|text| String::from_utf8(decode_base64("", text).ok()?).ok());
        let blocks =
            self.cert.iter().cloned().chain(witness).filter_map(|text| pem::parse_many(text).ok());
        let chain = Chain::from_der(blocks.flatten().map(pem::Pem::into_contents).collect())?;
        let key_hint = self.keyid.as_deref().and_then(Digest::from_hex);
        Ok(decode_base64("sig", &self.sig).ok().map(|bytes| Signature { bytes, key_hint, chain }))
    }
}

impl Envelope {
    /// Signs an in-toto statement. `chain` is the key's certificate, if it has one.
    pub fn sign(statement: Vec<u8>, key: &SigningKey, chain: &Chain) -> Result<Self, String> {
        if !chain.is_empty() && chain.leaf_key()? != *key.public_key() {
            return Err("the certificate is for another key".to_owned());
        }
        let mut envelope = Self {
            payload_type: IN_TOTO.to_owned(),
            payload: statement,
            signatures: Vec::new(),
            names: Names::default(),
        };
        envelope.signatures.push(Signature {
            bytes: key.sign(&envelope.signed_bytes())?,
            key_hint: Some(key.public_key().fingerprint()),
            chain: chain.clone(),
        });
        Ok(envelope)
    }

    pub(super) fn from_wire(wire: WireEnvelope) -> Result<Self, String> {
        if wire.signatures.len() > bounds::SIGNATURES {
            return Err(format!("it has more than {} signatures", bounds::SIGNATURES));
        }
        let signatures = wire.signatures.iter().filter_map(|entry| entry.decode().transpose());
        Ok(Self {
            signatures: signatures.collect::<Result<_, _>>()?,
            payload: decode_base64("payload", &wire.payload)?,
            payload_type: wire.payload_type,
            names: wire.poolproof_names,
        })
    }

    /// The unverified certificate chain of each signature.
    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.signatures.iter().map(|signature| &signature.chain)
    }

    /// Attaches a chain that was supplied separately to every signature.
    pub(crate) fn certified_by(mut self, chain: &Chain) -> Self {
        self.signatures.iter_mut().for_each(|signature| signature.chain = chain.clone());
        self
    }

    /// `name_signers` is false inside a bundle, which names the key itself. cosign rejects a second
    /// name.
    pub(super) fn to_wire(&self, name_signers: bool) -> WireEnvelope {
        let signatures = self.signatures.iter().map(|signature| WireSignature {
            sig: STANDARD.encode(&signature.bytes),
            keyid: signature.key_hint.filter(|_| name_signers).map(|hint| hint.hex()),
            cert: (name_signers && !signature.chain.is_empty()).then(|| signature.chain.to_pem()),
            ..WireSignature::default()
        });
        WireEnvelope {
            payload_type: self.payload_type.clone(),
            payload: STANDARD.encode(&self.payload),
            signatures: signatures.collect(),
            poolproof_names: self.names.clone(),
        }
    }

    /// The envelope as one line of JSON.
    pub fn to_json(&self) -> Result<String, serde_json::Error> {
        serde_json::to_string(&self.to_wire(true))
    }

    /// The payload's media type.
    pub fn payload_type(&self) -> &str {
        &self.payload_type
    }

    /// The payload, decoded from base64.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The document's id. It covers the payload alone, since anyone can rewrite the rest.
    pub fn id(&self) -> Digest {
        Digest::of(&self.payload)
    }

    /// The pre-authentication encoding: what the signatures cover.
    pub fn signed_bytes(&self) -> Vec<u8> {
        let (kind, payload) = (&self.payload_type, &self.payload);
        [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), payload].concat()
    }

    /// Checks that one of the signatures is by `key`, and names its scheme.
    pub fn verify(&self, key: &PublicKey) -> Result<&'static str, SignatureError> {
        let message = self.signed_bytes();
        let mut refusal = SignatureError::mismatch();
        for signature in &self.signatures {
            match key.verify(&message, &signature.bytes) {
                Ok(scheme) => return Ok(scheme),
                Err(unsupported @ SignatureError::Unsupported(_)) => refusal = unsupported,
                Err(SignatureError::Invalid(_)) => {}
            }
        }
        Err(refusal)
    }
}
