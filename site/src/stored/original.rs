//! A stored document's own line, kept in memory so that a checkpoint can store it again.
//!
//! Documents of one kind are much alike, so the first of each kind is the dictionary with which
//! the others are compressed.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use poolproof_engine::verify::Verified;
use poolproof_evidence::Kind;
use poolproof_store::{Dictionary, Entry};

const PAYLOAD: &str = "\"payload\":\"";

/// Filled from the start. The last is shared by all the kinds that find no room.
static DICTIONARIES: [OnceLock<(Option<Kind>, Dictionary)>; 128] = [const { OnceLock::new() }; _];

/// The number of a dictionary, and then a compressed line.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Original(Box<[u8]>);

impl Original {
    /// `None` if it has a NUL, which no envelope has, or if there is no memory to compress it.
    pub fn new(entry: &Entry) -> Option<Self> {
        Self::of_kind(entry, None)
    }

    fn of_kind(entry: &Entry, kind: Option<&Kind>) -> Option<Self> {
        let (line, mut found) = (decoded(&entry.to_line())?, None);
        for (number, place) in (0..).zip(&DICTIONARIES) {
            let (own, dictionary) = place.get_or_init(|| (kind.cloned(), Dictionary::new(&line)));
            found = Some((number, dictionary));
            if own.as_ref() == kind {
                break;
            }
        }
        let (number, dictionary) = found?;
        Some(Self([&[number], &dictionary.compress(&line)?[..]].concat().into()))
    }

    /// Attaches an entry to the document that was made from it.
    pub fn attach(entry: &Entry, document: Verified) -> Verified {
        match Self::of_kind(entry, Some(document.kind())) {
            Some(Self(bytes)) => document.with_original(bytes),
            None => document,
        }
    }

    /// The line that was attached to a document.
    pub fn line_of(document: &Verified) -> Option<String> {
        line(document.original()?)
    }

    pub fn line(&self) -> Option<String> {
        line(&self.0)
    }
}

/// The text before the payload, the text after it, and the payload itself, with NULs between
/// them. JSON compresses far better than its Base64.
fn decoded(line: &str) -> Option<Vec<u8>> {
    let split = || {
        let (before, rest) = line.split_at(line.find(PAYLOAD)? + PAYLOAD.len());
        let (payload, after) = rest.split_at(rest.find('"')?);
        Some((before, after, STANDARD.decode(payload).ok()?))
    };
    let (before, after, payload) = split().unwrap_or((line, "", Vec::new()));
    let is_plain = !before.contains('\0') && !after.contains('\0');
    is_plain.then(|| [before.as_bytes(), after.as_bytes(), &payload].join(&0))
}

fn line(bytes: &[u8]) -> Option<String> {
    let (number, compressed) = bytes.split_first()?;
    let bytes = DICTIONARIES.get(usize::from(*number))?.get()?.1.decompress(compressed)?;
    let mut parts = bytes.splitn(3, |byte| *byte == 0);
    let (before, after) =
        (str::from_utf8(parts.next()?).ok()?, str::from_utf8(parts.next()?).ok()?);
    Some([before, &STANDARD.encode(parts.next()?), after].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_comes_back_the_same_however_its_payload_is_written() {
        let payloads = ["e30=", "e30", "e31=", "-_-_", "AAAA", "e\\u0033", ""];
        let lines = payloads.map(|payload| format!("{{\"a\":1,{PAYLOAD}{payload}\",\"b\":2}}"));
        for (number, line) in lines
            .into_iter()
            .chain([String::new(), PAYLOAD.to_owned()])
            .cycle()
            .take(200)
            .enumerate()
        {
            let (entry, kind) =
                (Entry::Intact(line.clone(), None), Kind::own(&format!("kind{number}")));
            assert_eq!(Original::of_kind(&entry, Some(&kind)).unwrap().line(), Some(line));
        }
    }
}
