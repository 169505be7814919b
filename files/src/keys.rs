//! Key and certificate files.

use std::path::{Path, PathBuf};

use poolproof_evidence::artifact::TrustedRoot;
use poolproof_evidence::bounds;
use poolproof_evidence::envelope::{
    Algorithm, CertificateAuthority, Chain, PublicKey, SigningIdentity, SigningKey,
};
use poolproof_evidence::syntax::Problem;

use crate::NewFiles;

fn read_parsed<T>(path: &Path, read: fn(&str) -> Result<T, String>) -> Result<T, Problem> {
    let file = crate::io::read_source(path, bounds::POLICY_FILE_BYTES)?;
    read(&file.text).map_err(|why| Problem::new(file.name, why))
}

pub fn read_public_key(path: &Path) -> Result<PublicKey, Problem> {
    read_parsed(path, PublicKey::from_pem)
}

pub fn read_signing_key(path: &Path) -> Result<SigningKey, Problem> {
    read_parsed(path, SigningKey::from_pem)
}

pub fn read_chain(path: &Path) -> Result<Chain, Problem> {
    read_parsed(path, Chain::from_pem)
}

/// A private key, with its certificates if it has any.
pub fn read_identity(key: &Path, certificate: Option<&Path>) -> Result<SigningIdentity, Problem> {
    let chain = certificate.map(read_chain).transpose()?.unwrap_or_default();
    Ok(SigningIdentity { key: read_signing_key(key)?, chain })
}

pub fn read_ca(path: &Path) -> Result<CertificateAuthority, Problem> {
    read_parsed(path, CertificateAuthority::from_pem)
}

pub fn read_trusted_root(path: &Path) -> Result<TrustedRoot, Problem> {
    read_parsed(path, TrustedRoot::from_json)
}

/// A new key, and where its two halves go.
pub struct KeyPair {
    pub key: SigningKey,
    pub private_path: PathBuf,
    pub public_path: PathBuf,
}

impl KeyPair {
    /// Makes a key, and adds `STEM.key` and `STEM.pub` to the files to be created.
    pub fn generate(
        stem: &Path,
        algorithm: Algorithm,
        new_files: &mut NewFiles,
    ) -> Result<Self, Problem> {
        let fault = |why| Problem::new(crate::io::name_of(stem), why);
        let pem = SigningKey::generate_pem(algorithm).map_err(fault)?;
        let key = SigningKey::from_pem(&pem).map_err(fault)?;
        let (private_path, public_path) =
            (stem.with_added_extension("key"), stem.with_added_extension("pub"));
        new_files.add_secret(private_path.clone(), pem);
        new_files.add(public_path.clone(), key.public_pem());
        Ok(Self { key, private_path, public_path })
    }
}
