//! Replaying logs up to a quote.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_evidence::hardware::Status;
use poolproof_evidence::hardware::tpm::{FileHash, MeasuredFiles};
use poolproof_evidence::syntax::Digest;
use poolproof_evidence::{Blob, TpmAttestation};
use ring::digest::SHA256;

use super::assert_refused;
use super::software::{Measurement, SoftwareTpm, hash, sized_le};

fn file(path: &str, content: &str) -> Measurement {
    Measurement::file(path, Digest::of(content.as_bytes()))
}

fn running() -> SoftwareTpm {
    let mut tpm = SoftwareTpm::new();
    tpm.measure(file("/bin/a", "good")).measure(file("/bin/a", "bad"));
    tpm.measure(Measurement::violation("/var/b")).measure(file("/opt/my tool", "good"));
    tpm
}

/// A quote with these entries as its log: binary, and then text.
fn with_logs(tpm: &SoftwareTpm, entries: &[Measurement]) -> [TpmAttestation; 2] {
    let text: String = entries.iter().map(Measurement::line).collect();
    [entries.iter().flat_map(Measurement::record).collect(), text.into_bytes()]
        .map(|log| TpmAttestation { ima_log: Some(Blob(log)), ..tpm.quote(b"") })
}

fn measured(quote: &TpmAttestation) -> Option<MeasuredFiles> {
    quote.appraise().attested?.ima
}

#[test]
fn every_digest_counts_up_to_the_quote_and_none_after_it() {
    let tpm = running();
    let hashes = |contents: &[&str]| -> BTreeSet<_> {
        contents.iter().map(|content| FileHash::Sha256(Digest::of(content.as_bytes()))).collect()
    };
    let wanted = MeasuredFiles {
        files: BTreeMap::from([
            ("/bin/a".to_owned(), hashes(&["good", "bad"])),
            ("/opt/my tool".to_owned(), hashes(&["good"])),
        ]),
        violations: vec!["/var/b".to_owned()],
    };
    for quote in with_logs(&tpm, &[tpm.measurements.clone(), vec![file("/late", "")]].concat()) {
        assert_eq!(measured(&quote).as_ref(), Some(&wanted));
    }
}

#[test]
fn an_entry_cannot_be_dropped_moved_or_passed_off_as_a_violation() {
    let tpm = running();
    let edits: [fn(&mut Vec<Measurement>); 5] = [
        |log| drop(log.remove(1)),
        |log| drop(log.remove(2)),
        |log| drop(log.pop()),
        |log| log.swap(0, 1),
        |log| log[1] = Measurement::violation("/bin/a"),
    ];
    for edit in edits {
        let mut entries = tpm.measurements.clone();
        edit(&mut entries);
        for quote in with_logs(&tpm, &entries) {
            assert_refused(
                &quote,
                Status::Mismatch,
                "no prefix of the log gives the quoted PCR 10",
            );
        }
    }
}

#[test]
fn no_damage_to_an_ima_log_changes_what_is_attested() {
    let tpm = running();
    for good in with_logs(&tpm, &tpm.measurements) {
        let wanted = measured(&good).unwrap();
        for at in 0..good.ima_log.as_ref().unwrap().0.len() {
            let (mut changed, mut cut) = (good.clone(), good.clone());
            changed.ima_log.as_mut().unwrap().0[at] ^= 1 << (at % 8);
            cut.ima_log.as_mut().unwrap().0.truncate(at);
            for found in [changed, cut].iter().filter_map(measured) {
                assert_eq!((&found.files, found.violations.len()), (&wanted.files, 1), "{at}");
            }
        }
    }
}

#[test]
fn an_old_kernel_pads_sha1_and_that_shows() {
    let (mut tpm, entry) = (SoftwareTpm::new(), file("/bin/a", "good"));
    tpm.extend(10, &[entry.sha1(), vec![0; 12]].concat());
    for quote in with_logs(&tpm, &[entry]) {
        assert!(quote.appraise().attested.unwrap().sha1_only);
    }
}

#[test]
fn a_signed_entry_is_read_as_text_with_or_without_its_signature() {
    let digest = Digest::of(b"good");
    for (signature, ending) in [(&[3, 2][..], " 0302"), (&[], " "), (&[], "")] {
        let digest_field = [b"sha256:\0".to_vec(), hash(&SHA256, b"good")].concat();
        let fields = [sized_le(&digest_field), sized_le(b"/a 12\0"), sized_le(signature)].concat();
        let template_hash = hash(&SHA256, &fields);
        let mut quote = SoftwareTpm::new().extend(10, &template_hash).quote(b"");
        let line = format!("10 {} ima-sig {digest} /a 12{ending}\n", hex::encode(template_hash));
        quote.ima_log = Some(Blob(line.into_bytes()));
        assert_eq!(measured(&quote).unwrap().files["/a 12"], [FileHash::Sha256(digest)].into());
    }
}

#[test]
fn an_ima_log_needs_pcr_10_quoted() {
    for quote in with_logs(&SoftwareTpm::new(), &[file("/bin/a", "good")]) {
        assert_refused(&quote, Status::NotFound, "does not cover PCR 10");
    }
}

#[test]
fn a_boot_log_must_explain_each_quoted_pcr_of_the_firmware() {
    for index in [4, 5] {
        let quote = SoftwareTpm::new().extend(index, &[1; 32]).quote(b"");
        assert_refused(&quote, Status::Mismatch, &format!("the quoted PCR sha256:{index}:"));
    }
}

#[test]
fn a_lying_length_in_a_log_is_named() {
    let good = running().quote(b"");
    for (at, field) in [
        (28, "event 0: `event`"),
        (56, "event 0: an entry of `numberOfAlgorithms`"),
        (65, "event 1: there is no PCR"),
        (73, "event 1: `digests.count`"),
        (111, "event 1: `event`"),
    ] {
        let mut quote = good.clone();
        quote.boot_log.as_mut().unwrap().0[at..at + 4].fill(0xff);
        assert_refused(&quote, Status::Invalid, field);
    }
    for (at, field) in [(24, "name"), (34, "data")] {
        let mut quote = good.clone();
        quote.ima_log.as_mut().unwrap().0[at..at + 4].fill(0xff);
        assert_refused(&quote, Status::Invalid, &format!("entry 1: the template's {field} needs"));
    }
}
