//! The demo's certificate authority, which gives each node a key that speaks for it alone.

use std::path::Path;

use poolproof_engine::envelope::{Algorithm, Chain, SigningKey};
use poolproof_site::NewFiles;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::output::Failure;
use crate::signer::Signer;

pub(super) struct Authority(Issuer<'static, KeyPair>);

fn failure(error: rcgen::Error) -> Failure {
    format!("cannot make a certificate: {error}").into()
}

impl Authority {
    pub(super) fn new(keys: &Path, files: &mut NewFiles) -> Result<Self, Failure> {
        let pem = SigningKey::generate_pem(Algorithm::Ed25519)?;
        let key = KeyPair::from_pem(&pem).map_err(failure)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "poolproof demo nodes");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        files.add(keys.join("nodes-ca.pem"), params.self_signed(&key).map_err(failure)?.pem());
        files.add_secret(keys.join("nodes-ca.key"), pem);
        Ok(Self(Issuer::new(params, key)))
    }

    pub(super) fn enrol(
        &self,
        node: &str,
        keys: &Path,
        files: &mut NewFiles,
    ) -> Result<Signer, Failure> {
        let pem = SigningKey::generate_pem(Algorithm::Ed25519)?;
        let mut params = CertificateParams::new([node.to_owned()]).map_err(failure)?;
        params.distinguished_name.push(DnType::CommonName, node);
        let certificate = params
            .signed_by(&KeyPair::from_pem(&pem).map_err(failure)?, &self.0)
            .map_err(failure)?
            .pem();
        let signer = Signer::new(SigningKey::from_pem(&pem)?, Chain::from_pem(&certificate)?);
        files.add(keys.join(format!("{node}.pem")), certificate);
        files.add_secret(keys.join(format!("{node}.key")), pem);
        Ok(signer)
    }
}
