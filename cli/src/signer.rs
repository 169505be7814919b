//! Writing documents out, signed or not.

use std::path::{Path, PathBuf};

use clap::Args;
use poolproof_engine::envelope::{Bundle, Chain, SigningKey, Subject};
use poolproof_engine::evidence::Document;
use poolproof_engine::syntax::Digest;

use crate::output::Failure;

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
        let (key, chain) = read_identity(key, self.cert.as_deref())?;
        Ok(Signer { key, chain, bundle: self.bundle })
    }
}

pub(crate) fn read_identity(
    key: &Path,
    cert: Option<&Path>,
) -> Result<(SigningKey, Chain), Failure> {
    let chain = cert.map(poolproof_site::read_chain).transpose()?.unwrap_or_default();
    Ok((poolproof_site::read_signing_key(key)?, chain))
}

pub(crate) struct Signed {
    /// One line of JSON, with its line end.
    pub(crate) line: String,
    pub(crate) id: Digest,
}

impl Signer {
    pub(crate) fn new(key: SigningKey, chain: Chain) -> Self {
        Self { key, chain, bundle: false }
    }

    pub(crate) fn sign(
        &self,
        document: &Document,
        sources: Vec<Subject>,
    ) -> Result<Signed, Failure> {
        let envelope = document.envelope(sources, &self.key, &self.chain)?;
        let line = if self.bundle { Bundle::wrap(&envelope) } else { envelope.to_json() }?;
        if line.len() as u64 > poolproof_engine::bounds::ENVELOPE_BYTES {
            return Err(
                "the document is too large for an envelope: import a shorter stretch".into()
            );
        }
        Ok(Signed { line: line + "\n", id: envelope.id() })
    }
}
