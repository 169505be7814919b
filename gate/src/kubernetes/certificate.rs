//! The gate's own TLS certificate, which the replicas share through a Secret.
//!
//! It is replaced in three steps, so that no caller ever meets one that it does not trust: the next
//! one is published, then it is served, and then the old one is withdrawn.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use poolproof_evidence::syntax::time::later;
use rcgen::{CertificateParams, DnType, KeyPair};

pub(super) const CERTIFICATE: &str = "tls.crt";
pub(super) const KEY: &str = "tls.key";
/// Everything that callers must trust.
pub(super) const AUTHORITY: &str = "ca.crt";
const NEXT: [&str; 2] = ["next.crt", "next.key"];

/// An annotation by which a person asks for a new certificate.
const ROTATE: &str = "poolproof/rotate";
const NAMES: &str = "poolproof/names";
const RENEW_AT: &str = "poolproof/renew-at";
const NEXT_STEP_AT: &str = "poolproof/next-step-at";

const LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
/// A kubelet takes a minute or two to update the agents' copy.
const STEP: SignedDuration = SignedDuration::from_mins(10);

/// A self-signed certificate and its key.
fn generate(names: &[String], now: Timestamp) -> Result<[ByteString; 2], rcgen::Error> {
    let (mut params, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
    // OpenSSL looks a certificate up by its subject, so two must not have the same.
    params.distinguished_name.push(DnType::CommonName, format!("poolproof gate {now}"));
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + (now.as_duration() + LIFE).unsigned_abs();
    Ok([params.self_signed(&key)?.pem(), key.serialize_pem()]
        .map(|text| ByteString(text.into_bytes())))
}

/// Takes the step that is due, if any. An empty Secret gets its first certificate.
pub(super) fn advance(
    secret: &mut Secret,
    names: &[String],
    now: Timestamp,
) -> Result<(), rcgen::Error> {
    let (data, notes) =
        (secret.data.get_or_insert_default(), secret.metadata.annotations.get_or_insert_default());
    let has_passed = |notes: &BTreeMap<String, String>, key| {
        notes.get(key).map(|text| text.parse().is_ok_and(|at: Timestamp| at <= now))
    };
    let has_new_names = notes
        .get(NAMES)
        .is_some_and(|old| names.iter().any(|name| !old.split(' ').any(|known| known == name)));
    let next_step = (NEXT_STEP_AT.to_owned(), later(now, STEP).to_string());
    match has_passed(notes, NEXT_STEP_AT) {
        Some(false) => {}
        Some(true) => match NEXT.map(|key| data.remove(key)) {
            [Some(certificate), Some(key)] => {
                data.extend([(CERTIFICATE.to_owned(), certificate), (KEY.to_owned(), key)]);
                notes.extend([next_step]);
            }
            _ => {
                data.extend(data.get(CERTIFICATE).map(|own| (AUTHORITY.to_owned(), own.clone())));
                notes.remove(NEXT_STEP_AT);
            }
        },
        None => {
            let is_first = !data.contains_key(CERTIFICATE);
            if is_first
                || notes.remove(ROTATE).is_some()
                || has_new_names
                || has_passed(notes, RENEW_AT) == Some(true)
            {
                let [certificate, key] = generate(names, now)?;
                data.entry(AUTHORITY.to_owned()).or_default().0.extend(&certificate.0);
                let keys = if is_first { [CERTIFICATE, KEY] } else { NEXT };
                data.extend(keys.map(str::to_owned).into_iter().zip([certificate, key]));
                notes.extend([
                    (NAMES.to_owned(), names.join(" ")),
                    (RENEW_AT.to_owned(), later(now, LIFE / 3 * 2).to_string()),
                ]);
                notes.extend((!is_first).then_some(next_step));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use poolproof_testkit::fleet::at;

    use super::*;

    #[test]
    fn a_certificate_is_trusted_before_it_is_served_and_until_after() {
        let mut secret = Secret::default();
        let mut names = vec!["localhost".to_owned()];
        let state = |secret: &mut Secret, names: &[String], minutes| {
            advance(secret, names, at(minutes)).unwrap();
            [CERTIFICATE, AUTHORITY]
                .map(|key| String::from_utf8(secret.data.as_ref().unwrap()[key].0.clone()).unwrap())
        };
        let mut time = 0;
        let [mut old, _] = state(&mut secret, &names, time);
        for cause in ["a person", "a new name", "its age"] {
            time += 100;
            assert_eq!(state(&mut secret, &names, time), [old.clone(), old.clone()]);
            match cause {
                "a person" => {
                    _ = secret
                        .metadata
                        .annotations
                        .as_mut()
                        .unwrap()
                        .insert(ROTATE.to_owned(), String::new())
                }
                "a new name" => names.push("gate.example.com".to_owned()),
                _ => time += 7 * 365 * 24 * 60,
            }
            let [served, both] = state(&mut secret, &names, time);
            let new = both.strip_prefix(&old).unwrap().to_owned();
            assert!(served == old && !new.is_empty(), "{cause}");
            assert_eq!(state(&mut secret, &names, time + 9), [old, both.clone()]);
            assert_eq!(state(&mut secret, &names, time + 10), [new.clone(), both]);
            assert_eq!(state(&mut secret, &names, time + 20), [new.clone(), new.clone()]);
            old = new;
        }
    }
}
