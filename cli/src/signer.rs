//! Writing documents out, signed or not.

use std::path::{Path, PathBuf};

use clap::Args;
use poolproof_engine::envelope::{Bundle, Chain, Envelope, SigningKey, Statement};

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

impl Signer {
    pub(crate) fn new(key: SigningKey, chain: Chain) -> Self {
        Self { key, chain, bundle: false }
    }

    /// One line of JSON, with its line end.
    pub(crate) fn sign(&self, statement: &Statement) -> Result<String, Failure> {
        let envelope = Envelope::sign(serde_json::to_vec(statement)?, &self.key, &self.chain)?;
        let line = if self.bundle { Bundle::wrap(&envelope) } else { envelope.to_json() }?;
        if line.len() as u64 > poolproof_engine::bounds::ENVELOPE_BYTES {
            return Err("the document is too large for an envelope: import a shorter stretch"
                .to_owned()
                .into());
        }
        Ok(line + "\n")
    }
}
