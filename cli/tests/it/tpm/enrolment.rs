//! The keys with which a TPM asks to be enrolled.

use poolproof_evidence::envelope::CertificateAuthority;
use poolproof_evidence::hardware::tpm::TpmKeys;
use poolproof_testkit::fleet::at;
use poolproof_testkit::shell::{Shell, corpus};
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};

use super::software::{SoftwareTpm, sized_be};
use crate::corpus::rows;

/// Reads a TPM's attestation key after a change, beside a made-up RSA endorsement key.
fn keys(change: fn(&mut Vec<u8>)) -> Result<TpmKeys, String> {
    let head = [0, 1, 0, 0x0b, 0, 3, 0, 0xb2, 0, 0, 0, 0x10, 0, 0x10, 8, 0, 0, 0, 0, 0];
    let endorsement = sized_be(&[head.to_vec(), sized_be(&[0xc5; 256])].concat());
    let mut attestation = SoftwareTpm::new().quote(b"").key.0;
    change(&mut attestation);
    TpmKeys::read(&attestation, &endorsement)
}

#[test]
fn an_attestation_key_must_be_restricted_and_named_by_sha256() {
    assert_eq!(keys(|_| ()).unwrap().name.len(), 34);
    assert!(keys(|key| key[7] ^= 1).err().unwrap().contains("sign anything"));
    assert!(keys(|key| key[5] = 4).err().unwrap().contains("named by SHA-256"));
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS and openssl"]
fn real_certificates_are_accepted_under_their_own_makers_alone() {
    let (shell, folder) = (Shell::new(), corpus().join("platforms/tpm-ek"));
    let makers = |names: &[&str]| {
        let read = |name: &&str| std::fs::read_to_string(folder.join(name)).unwrap() + "\n";
        CertificateAuthority::from_pem(&String::from_iter(names.iter().map(read))).unwrap()
    };
    let mut table = rows(corpus().join("platforms/INDEX.tsv"));
    table.retain(|row| row[0].starts_with("tpm-ek/"));
    let (authorities, leaves): (Vec<_>, Vec<_>) =
        table.iter().partition(|row| row[5].starts_with("CA:"));
    let all = Vec::from_iter(authorities.iter().map(|row| row[0].trim_start_matches("tpm-ek/")));
    assert_eq!((all.len(), leaves.len()), (6, 2));
    for row in leaves {
        let path = corpus().join("platforms").join(&row[0]);
        let export = format!(
            "openssl x509 -inform der -in '{}' -noout -pubkey | openssl pkey -pubin -outform der -out key",
            path.display()
        );
        shell.run(&export).exits(0);
        let info = std::fs::read(shell.path("key")).unwrap();
        let public = if row[5].contains("key=RSA") {
            let head = [0, 1, 0, 0x0b, 0, 3, 0, 0xb2, 0, 0, 0, 0x10, 0, 0x10, 8, 0, 0, 0, 0, 0];
            [head.to_vec(), sized_be(&info[33..289])].concat()
        } else {
            let head = [0, 0x23, 0, 0x0b, 0, 3, 0, 0xb2, 0, 0, 0, 0x10, 0, 0x10, 0, 3, 0, 0x10];
            [head.to_vec(), sized_be(&info[27..59]), sized_be(&info[59..])].concat()
        };
        let keys = TpmKeys::read(&SoftwareTpm::new().quote(b"").key.0, &sized_be(&public)).unwrap();
        let check = |names: &[&str]| {
            keys.check_certificate(&std::fs::read(&path).unwrap(), &makers(names), at(0))
        };
        let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|name| row[5].contains(**name));
        assert_eq!((check(&own), check(&all)), (Ok(()), Ok(())), "{}", row[0]);
        assert!(check(&others).is_err());
    }
}

#[test]
fn a_makers_certificate_must_be_for_the_endorsement_key() {
    let (mut maker, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    maker.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let makers = CertificateAuthority::from_pem(&maker.self_signed(&key).unwrap().pem()).unwrap();
    let (other, issuer) = (KeyPair::generate().unwrap(), Issuer::new(maker, key));
    let certificate = CertificateParams::default().signed_by(&other, &issuer).unwrap();
    let padded = [certificate.der(), &[0xff; 9][..]].concat();
    let refusal = keys(|_| ()).unwrap().check_certificate(&padded, &makers, at(0));
    assert_eq!(refusal.unwrap_err(), "its certificate is for another key");
}
