//! Appraising a quote, its key and its PCRs.

use poolproof_evidence::hardware::Status;
use poolproof_evidence::hardware::tpm::{Bank, Pcr};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Blob, TpmAttestation};
use serde_json::json;

use super::software::{SoftwareTpm, sized_be};
use super::{assert_every_signed_byte_counts, assert_refused};

#[test]
fn a_quote_attests_its_key_its_nonce_and_only_the_quoted_pcrs() {
    let tpm = SoftwareTpm::new();
    let mut quote = tpm.quote(b"nonce");
    quote.pcrs.insert(Pcr { bank: Bank::Sha256, index: 9 }, &[9; 32]).unwrap();
    for key in [quote.key.0.clone(), quote.key.0[2..].to_vec(), tpm.key_in_pem().into()] {
        quote.key = Blob(key);
        let attested = quote.appraise().attested.unwrap();
        assert_eq!((attested.key, attested.nonce), (tpm.fingerprint(), b"nonce".to_vec()));
        assert_eq!(json!(attested.pcrs), tpm.boot_pcrs());
        assert_eq!((attested.sha1_only, attested.ima), (false, None));
    }
}

#[test]
fn every_signed_byte_counts() {
    assert_every_signed_byte_counts(&SoftwareTpm::new().quote(b"nonce"));
}

#[test]
fn another_key_or_other_values_are_refused() {
    let good = SoftwareTpm::new().quote(b"");
    let other = SoftwareTpm::new().boot(4, "another loader").quote(b"");
    let with_pcrs = |pcrs| TpmAttestation { pcrs, ..good.clone() };
    assert_refused(&with_pcrs(other.pcrs), Status::Mismatch, "do not hash to the quoted digest");
    assert_refused(&with_pcrs(Default::default()), Status::Mismatch, "sha256:0,4,7 is quoted");
    assert_refused(&TpmAttestation { key: other.key, ..good }, Status::Invalid, "did not sign");
}

#[test]
fn a_key_needs_each_attribute() {
    for (at, bit, name) in [(9, 2, "fixedTPM"), (7, 1, "restricted"), (7, 4, "sign")] {
        let mut quote = SoftwareTpm::new().quote(b"");
        quote.key.0[at] ^= bit;
        assert_refused(&quote, Status::Invalid, &format!("the key lacks {name};"));
    }
}

#[test]
fn a_well_signed_lie_gets_an_error_that_names_its_field() {
    let tpm = SoftwareTpm::new();
    for (at, field) in [
        (0, "`magic`"),
        (5, "`type`"),
        (6, "`qualifiedSigner`"),
        (14, "`extraData`"),
        (41, "`pcrSelect.count`"),
        (46, "`pcrSelect.hash`"),
        (47, "`pcrSelect`"),
        (51, "`pcrDigest`"),
    ] {
        let mut quote = tpm.quote(b"");
        quote.quote.0[at] = 0xfe;
        quote.signature = tpm.sign(&quote.quote.0);
        assert_refused(&quote, Status::Invalid, field);
    }
}

#[test]
fn a_damaged_key_never_passes_for_another() {
    let tpm = SoftwareTpm::new();
    let good = tpm.quote(b"");
    for at in 0..good.key.0.len() {
        let (mut changed, mut cut) = (good.clone(), good.clone());
        changed.key.0[at] ^= 0xff;
        cut.key.0.truncate(at);
        assert!(
            changed.appraise().attested.is_none_or(|attested| attested.key == tpm.fingerprint()),
            "{at}"
        );
        assert_eq!(cut.appraise().attested, None, "{at}");
    }
}

#[test]
fn nothing_may_follow_a_quote_and_its_key_must_be_labelled_as_one() {
    let tpm = SoftwareTpm::new();
    let mut longer = tpm.quote(b"");
    longer.quote.0.push(0);
    longer.signature = tpm.sign(&longer.quote.0);
    assert_refused(&longer, Status::Invalid, "should be last");
    let key = Blob(tpm.key_in_pem().replace("PUBLIC KEY", "PRIVATE KEY").into());
    assert_eq!(TpmAttestation { key, ..tpm.quote(b"") }.appraise().attested, None);
}

#[test]
fn a_pcr_that_is_quoted_in_the_sha1_bank_alone_shows() {
    let tpm = SoftwareTpm::new();
    let beside_sha256 = |index: u8| {
        let mut whole = TpmAttestation { boot_log: None, ..tpm.quote(b"") };
        let selection = [0, 0, 0, 2, 0, 0x04, 3, 1, 0, 0, 0, 0x0b, 3, 1 << index | 1 << 7, 0, 0];
        let digest = sized_be(Digest::of(&[1; 20 + 32 + 32]).bytes());
        whole.quote.0 = [&whole.quote.0[..41], &selection, &digest].concat();
        whole.signature = tpm.sign(&whole.quote.0);
        whole.pcrs = Default::default();
        whole.pcrs.insert(Pcr { bank: Bank::Sha1, index: 0 }, &[1; 20]).unwrap();
        for index in [index, 7] {
            whole.pcrs.insert(Pcr { bank: Bank::Sha256, index }, &[1; 32]).unwrap();
        }
        whole.appraise().attested.unwrap().sha1_only
    };
    assert_eq!([0, 4].map(beside_sha256), [false, true]);
}
