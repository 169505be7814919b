//! Why a document is rejected.

use jiff::Timestamp;
use poolproof_evidence::envelope::SignatureError;
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::syntax::wording::quoted;
use poolproof_evidence::{Body, Challenge, DocumentError, Kind, NodeName, PoolName};
use serde::Serialize;

use crate::config::{SignerScope, UnknownPool};

/// Why a document, or a whole file, does not count as evidence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The file could not be read.
    #[error("{0}")]
    Unreadable(String),
    /// The file holds no document.
    #[error("the file is empty")]
    EmptyFile,
    /// The text is not an envelope, a bundle or another signed format.
    #[error("{0}")]
    BadFormat(String),
    /// The signature is good, but the statement is not a valid document.
    #[error(transparent)]
    BadDocument(#[from] DocumentError),
    /// The envelope has no signature.
    #[error("it has no signature")]
    Unsigned,
    /// None of the site's keys verifies the envelope.
    #[error(
        "no signature verifies: it was changed after signing, or its key is not among the site's signers, or it lacks its certificate"
    )]
    BadSignature,
    /// The certificate is not trusted, or an algorithm is not supported.
    #[error(transparent)]
    Signature(#[from] SignatureError),
    /// The site has revoked the key with this fingerprint.
    #[error("its key, {0}, is revoked")]
    RevokedKey(Digest),
    /// The site has revoked the document with this id.
    #[error("the document {0} is revoked")]
    RevokedDocument(Digest),
    /// The signer's entry does not allow this document.
    #[error("the signer `{signer}` may not sign {scope}")]
    NotAuthorised {
        /// The signer's name.
        signer: String,
        /// What its entry leaves out.
        scope: SignerScope,
    },
    /// A signer of attestation also signed the nonce or the key that it is checked against.
    #[error("the signer `{signer}` may also sign attestation, and could choose {}: give `{kind}` to another key",
        if *kind == Challenge::KIND { "a nonce that was answered long ago" } else { "the key that it answers with" })]
    ConflictingRoles {
        /// The signer's name.
        signer: String,
        /// `challenge` or `identity`.
        kind: Kind,
    },
    /// The certificate is for another node or signer.
    #[error("its certificate is for {}, not for `{}`", quoted(&names.join(", ")), expected.join("` or `"))]
    WrongCertificateName {
        /// The names in the certificate.
        names: Vec<String>,
        /// The names of which it needs one.
        expected: Vec<String>,
    },
    /// The certificate expired at this time, before the document's date.
    #[error("its certificate expired at {0}, before it was made")]
    CertificateExpired(Timestamp),
    /// The document's date is later than the verifier's clock allows.
    #[error("it is dated {observed_at}, in the future: check the {} clock and time zone", if node.is_some() { "node's" } else { "signer's" })]
    FutureDated {
        /// The document's date.
        observed_at: Timestamp,
        /// The node that it is about, if any.
        node: Option<NodeName>,
    },
    /// The document is about a pool that the site does not have.
    #[error(transparent)]
    UnknownPool(#[from] UnknownPool),
    /// The document is about a node that is not in its pool.
    #[error("the pool `{pool}` has no node `{node}`")]
    NodeNotInPool {
        /// The document's pool.
        pool: PoolName,
        /// The document's node.
        node: NodeName,
    },
    /// A request is in the name of a node that no pool has.
    #[error("no pool has the node `{0}`")]
    UnknownNode(NodeName),
    /// The names beside the payload no longer match its opaque ids.
    #[error(
        "a tenant's name was changed or removed in the envelope's `poolproofNames`: use the envelope as it was signed"
    )]
    NamesChanged,
    /// None of the site's publishers accepts an artifact's signature. The text has each one's reason.
    #[error("{0}")]
    NoPublisher(String),
    /// A stored document or file does not match its checksum.
    #[error("it is damaged: its checksum does not match")]
    Damaged,
    /// This many more documents of the file were rejected, and are not listed.
    #[error("{0} more of its documents were rejected")]
    NotListed(usize),
}

impl VerifyError {
    /// A name for the cause, for programs. Unlike the message, it never changes between releases.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "unreadable",
            Self::EmptyFile => "empty-file",
            Self::BadFormat(_) => "bad-format",
            Self::BadDocument(
                DocumentError::UnknownKind { .. } | DocumentError::ForeignPredicate(_),
            ) => "unknown-kind",
            Self::BadDocument(_) => "bad-document",
            Self::Unsigned => "unsigned",
            Self::BadSignature => "bad-signature",
            Self::Signature(SignatureError::Invalid(_)) => "untrusted-certificate",
            Self::Signature(SignatureError::Unsupported(_)) => "unsupported-algorithm",
            Self::RevokedKey(_) => "revoked-key",
            Self::RevokedDocument(_) => "revoked-document",
            Self::NotAuthorised { .. } => "not-authorised",
            Self::ConflictingRoles { .. } => "conflicting-roles",
            Self::WrongCertificateName { .. } => "wrong-certificate-name",
            Self::CertificateExpired(_) => "certificate-expired",
            Self::FutureDated { .. } => "future-dated",
            Self::UnknownPool(_) => "unknown-pool",
            Self::NodeNotInPool { .. } | Self::UnknownNode(_) => "unknown-node",
            Self::NamesChanged => "names-changed",
            Self::NoPublisher(_) => "no-publisher",
            Self::NotListed(_) => "not-listed",
            Self::Damaged => "damaged",
        }
    }
}

/// A document that does not count, as reports show it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rejection {
    /// The file, with a line number if it holds several documents.
    pub source: String,
    /// The cause, in words.
    pub reason: String,
    /// The cause, as [`VerifyError::code`] names it.
    pub code: &'static str,
}

impl Rejection {
    /// The rejection of the document at `source`.
    pub fn new(source: &str, error: &VerifyError) -> Self {
        Self { source: source.to_owned(), reason: error.to_string(), code: error.code() }
    }
}
