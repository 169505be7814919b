//! The events behind a VM's registers.

use std::collections::BTreeMap;

use super::measurements::Register;
use crate::hardware::tpm::{Bank, logged_events};
use crate::hardware::{Check, HexBytes, Status};
use crate::syntax::wording::{counted, quoted};

pub(super) const EVENT_LOG: &str = "event-log";
/// How much of an event's digest a baseline keeps.
const KEPT_BYTES: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct Event {
    /// Its place in the whole log.
    number: usize,
    kind: u32,
    digest: Vec<u8>,
    /// The readable part of its data, which nothing authenticates.
    text: String,
}

/// The events of each register, in order.
pub(super) type Events = BTreeMap<Register, Vec<Event>>;

/// A CCEL without the unused rest of its buffer. A log that cannot be read stays whole.
pub fn without_padding(log: &[u8]) -> &[u8] {
    logged_events(log).ok().and_then(|(_, length)| log.get(..length)).unwrap_or(log)
}

pub(super) fn read(
    log: &[u8],
    bank: Bank,
    register: fn(u8) -> Option<Register>,
) -> Result<Events, String> {
    let mut events = Events::new();
    for (number, event) in logged_events(log)?.0.into_iter().enumerate() {
        let register = u8::try_from(event.index).ok().and_then(register);
        let Some(register) = register.filter(|_| event.is_extended()) else { continue };
        let digest = event.digests.iter().find(|(own, _)| *own == bank);
        let (_, digest) = digest.ok_or_else(|| format!("event {number} has no {bank} digest"))?;
        let (kind, digest, text) = (event.kind, digest.to_vec(), readable(event.data));
        events.entry(register).or_default().push(Event { number, kind, digest, text });
    }
    Ok(events)
}

/// The longest run of ASCII in an event's data, which may be in UTF-16.
fn readable(data: &[u8]) -> String {
    let bytes = Vec::from_iter(data.iter().copied().take(1024).filter(|byte| *byte != 0));
    let longest = bytes.split(|byte| !(b' '..=b'~').contains(byte)).max_by_key(|run| run.len());
    longest
        .filter(|run| run.len() > 5)
        .map(String::from_utf8_lossy)
        .unwrap_or_default()
        .into_owned()
}

/// Whether the events lead to a register's quoted value.
pub(super) fn replays(events: &[Event], bank: Bank, quoted: Option<&HexBytes>) -> bool {
    let mut value = vec![0; bank.size()];
    events.iter().for_each(|event| bank.extend(&mut value, &event.digest));
    quoted == Some(&HexBytes(value))
}

/// Replays a CCEL, and gives its events if they lead to the quoted RTMRs.
pub(super) fn replay_ccel(log: &[u8], quoted: &BTreeMap<Register, HexBytes>) -> (Check, Events) {
    let rtmr = |index: u8| (1..=4).contains(&index).then(|| Register::Rtmr(index - 1));
    let mut events = match read(log, Bank::Sha384, rtmr) {
        Ok(events) => events,
        Err(why) => return (Check::new(EVENT_LOG, Status::Invalid, why), Events::new()),
    };
    // Programs extend the last register after the boot, and the firmware's log does not show that.
    events.retain(|register, events| {
        *register != Register::Rtmr(3) || replays(events, Bank::Sha384, quoted.get(register))
    });
    let differing = (0..3).map(Register::Rtmr).filter(|register| {
        !replays(
            events.get(register).map_or(&[], Vec::as_slice),
            Bank::Sha384,
            quoted.get(register),
        )
    });
    let differing = Vec::from_iter(differing.map(String::from));
    if differing.is_empty() {
        let count = counted(events.values().map(Vec::len).sum(), "event");
        return (
            Check::new(EVENT_LOG, Status::Ok, format!("{count}, which give the quoted RTMRs")),
            events,
        );
    }
    let detail = format!(
        "the log does not give the quoted {}: it is from another boot",
        differing.join(" and ")
    );
    (Check::new(EVENT_LOG, Status::Mismatch, detail), Events::new())
}

impl Event {
    pub(super) fn short_digest(&self) -> HexBytes {
        HexBytes(self.digest.iter().copied().take(KEPT_BYTES).collect())
    }
}

/// Names the first event that the approved boot did not have.
pub(super) fn first_difference(events: &[Event], approved: &[HexBytes]) -> Option<String> {
    let is_approved = |place: usize, event: &Event| {
        approved.get(place).is_some_and(|digest| event.digest.starts_with(&digest.0))
    };
    match events.iter().enumerate().find(|(place, event)| !is_approved(*place, event)) {
        Some((_, Event { number, kind, text, .. })) => {
            let text = if text.is_empty() { String::new() } else { format!(", {}", quoted(text)) };
            Some(format!("from event {number} on (type {kind:#x}{text})"))
        }
        None => (events.len() < approved.len()).then(|| {
            format!("by lacking the last {}", counted(approved.len() - events.len(), "event"))
        }),
    }
}
