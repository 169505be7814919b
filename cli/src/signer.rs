//! Writing documents out, signed or not.

use std::path::{Path, PathBuf};

use clap::Args;
use poolproof_evidence::envelope::{Bundle, Chain, SigningIdentity, SigningKey, Subject};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Document, UnsignedDocument};

use crate::output::{self, Failure};

#[derive(Args)]
pub(crate) struct SigningOptions {
    /// The key's certificate, followed by any intermediates, for a signer with a `ca`
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// Write Sigstore bundles, which cosign can verify, in place of bare envelopes
    #[arg(long, requires = "key")]
    bundle: bool,
}

pub(crate) struct Signer {
    key: SigningKey,
    chain: Chain,
    bundle: bool,
}

impl SigningOptions {
    pub(crate) fn signer(&self, key: &Path) -> Result<Signer, Failure> {
        let SigningIdentity { key, chain } =
            poolproof_files::read_identity(key, self.cert.as_deref())?;
        Ok(Signer { key, chain, bundle: self.bundle })
    }
}

/// Prints documents as JSON Lines: signed, or else as bare statements.
pub(crate) fn print(
    documents: &[UnsignedDocument],
    signer: Option<&Signer>,
) -> Result<(), Failure> {
    // Nothing is printed until everything is valid, so a redirect never holds half a result.
    let mut lines = String::new();
    for UnsignedDocument { document, sources } in documents {
        lines += &match signer {
            Some(signer) => signer.sign(document, sources.clone())?.line,
            None => serde_json::to_string(&document.to_statement(sources.clone())?)? + "\n",
        };
    }
    output::print_json_lines(&lines)
}

pub(crate) struct Signed {
    /// One line of JSON, with its line end.
    pub(crate) line: String,
    pub(crate) id: Digest,
}

impl Signer {
    pub(crate) fn sign(
        &self,
        document: &Document,
        sources: Vec<Subject>,
    ) -> Result<Signed, Failure> {
        // A bundle has no place for names beside its payload.
        let sign = if self.bundle { Document::plain_envelope } else { Document::envelope };
        let envelope = sign(document, sources, &self.key, &self.chain)?;
        let line = if self.bundle { Bundle::wrap(&envelope) } else { envelope.to_json() }?;
        if line.len() as u64 > poolproof_evidence::bounds::ENVELOPE_BYTES {
            return Err(
                "the document is too large for an envelope: import a shorter stretch".into()
            );
        }
        Ok(Signed { line: line + "\n", id: envelope.id() })
    }
}
