//! One stored document.
//!
//! In the log, each envelope starts with an extra member: a checksum of the envelope, a label that
//! says which document it is, and a checksum of that label. One flipped bit therefore leaves either
//! the document or its label.

use std::fmt;

use jiff::Timestamp;
use poolproof_evidence::Header;
use poolproof_evidence::envelope::{Signed, Statement};
use poolproof_evidence::syntax::Digest;

const MEMBER: &str = "{\"poolproofStored\":\"";
/// Starts the line that stands for a damaged document. An envelope starts with `{`.
const DAMAGED: &str = "damaged ";
/// More than the longest member.
const MEMBER_BYTES: usize = 1024;

/// Which document a line holds. Nothing in it is verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub id: Digest,
    pub kind: String,
    /// Without the boot id.
    pub header: Header,
}

/// A stored document, or what is left of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// An envelope, with its label if the line had one.
    Intact(String, Option<Label>),
    /// An envelope whose label was damaged.
    Repaired(String),
    /// A document that cannot be read. Without a label, nothing is known about it.
    Damaged(Option<Label>),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Header { pool, node, observed_at, .. } = &self.header;
        write!(f, "{} {observed_at} {} {pool}", self.id.hex(), self.kind)?;
        node.iter().try_for_each(|node| write!(f, " {node}"))
    }
}

impl Label {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let (id, observed_at) = (Digest::from_hex(words.next()?)?, words.next()?.parse().ok()?);
        let (kind, pool) = (words.next()?.to_owned(), words.next()?.parse().ok()?);
        let node = words.next().map(str::parse).transpose().ok()?;
        Some(Self { id, kind, header: Header { pool, node, observed_at, boot_id: None } })
    }

    /// The label that an envelope gives itself.
    fn of(envelope: &str) -> Option<Self> {
        let envelope = Signed::parse(envelope).and_then(Signed::into_envelope).ok()?;
        let Statement { predicate_type, predicate, .. } =
            Statement::<Header>::skim(&envelope).ok()?;
        let name = predicate_type.strip_prefix("urn:poolproof:evidence:");
        let kind =
            name.and_then(|name| name.strip_suffix(":v1")).unwrap_or(&predicate_type).to_owned();
        Some(Self { id: envelope.id(), kind, header: Header { boot_id: None, ..predicate? } })
    }

    pub fn observed_at(&self) -> Timestamp {
        self.header.observed_at
    }

    /// The log's line for an envelope.
    pub fn log_line(&self, envelope: &str) -> String {
        let (envelope, label) = (one_line(envelope), self.to_string());
        let members = envelope.strip_prefix('{').unwrap_or(&envelope);
        format!(
            "{MEMBER}{} {} {label}\",{members}",
            checksum(members.as_bytes()),
            checksum(label.as_bytes())
        )
    }
}

/// JSON has no line end within a string, so this changes no value.
pub(crate) fn one_line(envelope: &str) -> String {
    let has_any = memchr::memchr2(b'\n', b'\r', envelope.as_bytes()).is_some();
    if has_any { envelope.replace(['\n', '\r'], "") } else { envelope.to_owned() }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(bytes))
}

impl Entry {
    /// The entries in a line of the log. There are two if the newline between them is damaged.
    pub fn in_log(line: &[u8]) -> Vec<Self> {
        let text = String::from_utf8_lossy(line);
        match Self::labelled(&text) {
            Some(intact @ Self::Intact(..)) => vec![intact],
            Some(damaged) => {
                let next = memchr::memmem::find_iter(line, MEMBER)
                    .nth(1)
                    .and_then(|at| line.split_at_checked(at));
                let Some(([first @ .., _], second)) = next else { return vec![damaged] };
                [first, second]
                    .iter()
                    .map(|line| Self::without_split(&String::from_utf8_lossy(line)))
                    .collect()
            }
            None => vec![Self::without_split(&text)],
        }
    }

    fn without_split(text: &str) -> Self {
        if let Some(entry) = Self::labelled(text) {
            return entry;
        }
        let is_envelope = |text: &str| Signed::parse(text).is_ok();
        let had_label = text.chars().zip(MEMBER.chars()).filter(|(a, b)| a != b).count() <= 1;
        // 0.1.0 wrote no labels.
        if !had_label && (text.starts_with("{\"payloadType\"") || is_envelope(text)) {
            return Self::Intact(text.to_owned(), None);
        }
        // The envelope's first member starts at one of the quotes after the label's name.
        let starts = text.match_indices('"').map(|(at, _)| at).take_while(|at| *at < MEMBER_BYTES);
        let rests =
            starts.filter(|at| !had_label || *at >= MEMBER.len()).filter_map(|at| text.get(at..));
        let envelope = rests.map(|rest| format!("{{{rest}")).find(|envelope| is_envelope(envelope));
        envelope.map_or(Self::Damaged(None), Self::Repaired)
    }

    /// `None` if the line has no intact label.
    fn labelled(text: &str) -> Option<Self> {
        let (member, members) = text.strip_prefix(MEMBER)?.split_once("\",")?;
        let (of_envelope, rest) = member.split_once(' ')?;
        let (_, label) =
            rest.split_once(' ').filter(|(sum, label)| *sum == checksum(label.as_bytes()))?;
        let label = Label::parse(label)?;
        Some(if of_envelope == checksum(members.as_bytes()) {
            Self::Intact(format!("{{{members}"), Some(label))
        } else {
            Self::Damaged(Some(label))
        })
    }

    /// Whether a line that lacks its newline is complete, so that the newline itself is damaged.
    pub(crate) fn is_whole(line: &[u8]) -> bool {
        matches!(Self::labelled(&String::from_utf8_lossy(line)), Some(Self::Intact(..)))
    }

    /// Reads what [`Self::to_line`] wrote.
    pub fn from_line(line: &str) -> Self {
        match line.strip_prefix(DAMAGED) {
            Some(label) => Self::Damaged(Label::parse(label)),
            None => Self::Intact(line.to_owned(), None),
        }
    }

    /// The entry as a line of a frame, which has its own checksum.
    pub fn to_line(&self) -> String {
        match self {
            Self::Intact(envelope, _) | Self::Repaired(envelope) => one_line(envelope),
            Self::Damaged(Some(label)) => format!("{DAMAGED}{label}"),
            Self::Damaged(None) => DAMAGED.to_owned(),
        }
    }

    /// Its label, or else the one that its envelope gives itself.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Intact(_, Some(label)) | Self::Damaged(Some(label)) => Some(label.clone()),
            Self::Intact(envelope, None) | Self::Repaired(envelope) => Label::of(envelope),
            Self::Damaged(None) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use poolproof_evidence::envelope::{Algorithm, Chain, SigningKey};
    use poolproof_evidence::{Document, Kinds};

    use super::*;

    fn signed(node: &str) -> (String, Label) {
        let (key, kinds) =
            (SigningKey::generate_pem(Algorithm::Ed25519).unwrap(), Kinds::built_in());
        let fields = serde_json::json!({ "pool": "p", "node": node, "observed_at": "2026-01-01T00:00:00Z", "enabled": false });
        let document =
            Document::from_predicate(kinds.named("driver.devtools").unwrap(), fields, &kinds);
        let line = document.unwrap().sign(
            Vec::new(),
            &SigningKey::from_pem(&key).unwrap(),
            &Chain::default(),
        );
        let line = line.unwrap();
        (line.clone(), Label::of(&line).unwrap())
    }

    #[test]
    fn whichever_bit_flips_each_document_is_read_or_named() {
        let documents = [signed("gpu-1"), signed("gpu-2")];
        let lines = documents.each_ref().map(|(envelope, label)| label.log_line(envelope));
        for bit in 0..8 * (lines[0].len() + 1) {
            let mut log = lines.join("\n").into_bytes();
            log[bit / 8] ^= 1 << (bit % 8);
            let entries = Vec::from_iter(log.split(|byte| *byte == b'\n').flat_map(Entry::in_log));
            let labels = Vec::from_iter(entries.iter().filter_map(Entry::label));
            assert_eq!(labels, documents.each_ref().map(|(_, label)| label.clone()), "bit {bit}");
            for entry in &entries {
                if let Entry::Intact(envelope, _) | Entry::Repaired(envelope) = entry {
                    assert!(
                        documents.iter().any(|(original, _)| original == envelope),
                        "bit {bit}"
                    );
                }
            }
            assert!(matches!(entries.last(), Some(Entry::Intact(..))), "bit {bit}");
        }
    }

    #[test]
    fn a_sender_cannot_bring_a_label_of_its_own() {
        let ((envelope, label), (_, victim)) = (signed("gpu-1"), signed("gpu-2"));
        let forged = victim.log_line(&envelope).replacen("payloadType\":", "payloadType\" :", 1);
        let stored = Entry::in_log(label.log_line(&forged).as_bytes());
        assert_eq!(stored, [Entry::Intact(forged, Some(label.clone()))]);
        assert_eq!(Entry::from_line(&stored[0].to_line()).label(), Some(label));
    }
}
