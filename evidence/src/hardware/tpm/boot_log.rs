//! The firmware's event log. Only its digests count: nothing authenticates an event's data.

use std::collections::{BTreeMap, BTreeSet};

use super::{Bank, Pcr, PcrValues};
use crate::hardware::cursor::Cursor;

/// The type of an event that is logged and never extended.
const NO_ACTION: u32 = 3;
const SPEC_ID: &[u8] = b"Spec ID Event03\0";
const STARTUP_LOCALITY: &[u8] = b"StartupLocality\0";
/// Only firmware extends the PCRs below this, so the log must account for them even if it has no
/// events for them.
const FIRMWARE_PCRS: u8 = 8;

/// The size of each algorithm's digests, by `TPM_ALG_ID`.
type DigestSizes = BTreeMap<u16, u16>;

pub(in crate::hardware) struct Event<'a> {
    pub(in crate::hardware) index: u32,
    pub(in crate::hardware) kind: u32,
    pub(in crate::hardware) digests: Vec<(Bank, &'a [u8])>,
    pub(in crate::hardware) data: &'a [u8],
}

impl Event<'_> {
    pub(in crate::hardware) fn is_extended(&self) -> bool {
        self.kind != NO_ACTION
    }

    /// The sizes of the later events' digests, if this is the header of a log with several banks.
    fn digest_sizes(&self) -> Result<Option<DigestSizes>, String> {
        self.data
            .strip_prefix(SPEC_ID)
            .filter(|_| !self.is_extended())
            .map(read_digest_sizes)
            .transpose()
    }
}

/// The events of a log whose buffer may end in padding, and how many bytes they take.
pub(in crate::hardware) fn logged_events(log: &[u8]) -> Result<(Vec<Event<'_>>, usize), String> {
    let (mut cursor, mut events, mut sizes) = (Cursor::new(log), Vec::new(), None);
    let is_padding =
        |rest: &[u8]| [0, 0xff].iter().any(|filler| rest.iter().all(|byte| byte == filler));
    while events.is_empty() || !is_padding(cursor.rest().get(..32).unwrap_or(cursor.rest())) {
        let about = |why| format!("event {}: {why}", events.len());
        let event = read_event(&mut cursor, sizes.as_ref()).map_err(about)?;
        if events.is_empty() {
            sizes = event.digest_sizes().map_err(about)?;
        }
        events.push(event);
    }
    Ok((events, log.len() - cursor.rest().len()))
}

/// A log that has been replayed.
pub(super) struct BootLog {
    pub(super) events: usize,
    pub(super) pcrs: PcrValues,
    banks: BTreeSet<Bank>,
}

impl BootLog {
    pub(super) fn replay(bytes: &[u8]) -> Result<Self, String> {
        let mut log = Self { events: 0, pcrs: PcrValues::default(), banks: [Bank::Sha1].into() };
        match log.read_events(Cursor::new(bytes)) {
            Ok(()) => Ok(log),
            Err(why) => Err(format!("event {}: {why}", log.events)),
        }
    }

    /// Splits the quoted PCRs that the log covers into those that it reproduces and those that it
    /// does not.
    pub(super) fn compare(&self, quoted: &PcrValues) -> (Vec<Pcr>, Vec<Pcr>) {
        let (mut same, mut different) = (Vec::new(), Vec::new());
        for (pcr, value) in quoted.iter().filter(|(pcr, _)| self.banks.contains(&pcr.bank)) {
            match self.pcrs.get(pcr) {
                Some(replayed) if replayed == value => same.push(pcr),
                None if pcr.index >= FIRMWARE_PCRS || value.iter().all(|byte| *byte == 0) => {}
                _ => different.push(pcr),
            }
        }
        (same, different)
    }

    fn read_events(&mut self, mut cursor: Cursor<'_>) -> Result<(), String> {
        let first = read_event(&mut cursor, None)?;
        let sizes = first.digest_sizes()?;
        if let Some(sizes) = &sizes {
            self.banks = sizes.keys().copied().filter_map(Bank::from_id).collect();
        }
        self.apply(&first)?;
        while !cursor.rest().is_empty() {
            self.apply(&read_event(&mut cursor, sizes.as_ref())?)?;
        }
        Ok(())
    }

    fn apply(&mut self, event: &Event<'_>) -> Result<(), String> {
        if event.is_extended() {
            for (bank, digest) in &event.digests {
                self.pcrs.extend(Pcr::new(*bank, event.index)?, digest);
            }
        } else if let Some([locality]) = event.data.strip_prefix(STARTUP_LOCALITY) {
            for &bank in &self.banks {
                let start = [vec![0; bank.size() - 1], vec![*locality]].concat();
                self.pcrs
                    .insert(Pcr { bank, index: 0 }, &start)
                    .map_err(|_| "`StartupLocality` comes after PCR 0 has a value")?;
            }
        }
        self.events += 1;
        Ok(())
    }
}

/// Without `sizes`, reads the legacy format, which has one SHA-1 digest.
fn read_event<'a>(
    cursor: &mut Cursor<'a>,
    sizes: Option<&DigestSizes>,
) -> Result<Event<'a>, String> {
    let index = cursor.u32_le("`pcrIndex`")?;
    let kind = cursor.u32_le("`eventType`")?;
    let digests = match sizes {
        Some(sizes) => read_digests(cursor, sizes)?,
        None => vec![(Bank::Sha1, cursor.take(Bank::Sha1.size(), "`digest`")?)],
    };
    Ok(Event { index, kind, digests, data: cursor.sized_u32_le("`event`")? })
}

fn read_digests<'a>(
    cursor: &mut Cursor<'a>,
    sizes: &DigestSizes,
) -> Result<Vec<(Bank, &'a [u8])>, String> {
    let count = cursor.u32_le("`digests.count`")?;
    if usize::try_from(count).map_or(true, |count| count > sizes.len()) {
        return Err(format!("`digests.count` is {count}, and the header lists {}", sizes.len()));
    }
    let mut digests = Vec::new();
    for _ in 0..count {
        let id = cursor.u16_le("`hashAlg`")?;
        let size = sizes
            .get(&id)
            .ok_or_else(|| format!("`hashAlg` is {id:#06x}, which the header does not list"))?;
        let digest = cursor.take((*size).into(), "`digest`")?;
        digests.extend(Bank::from_id(id).map(|bank| (bank, digest)));
    }
    Ok(digests)
}

fn read_digest_sizes(header: &[u8]) -> Result<DigestSizes, String> {
    let mut cursor = Cursor::new(header);
    cursor.take(8, "the header's class and version")?;
    let mut sizes = DigestSizes::new();
    for _ in 0..cursor.u32_le("`numberOfAlgorithms`")? {
        let id = cursor.u16_le("an entry of `numberOfAlgorithms`")?;
        let size = cursor.u16_le("`digestSize`")?;
        if let Some(bank) = Bank::from_id(id).filter(|bank| bank.size() != usize::from(size)) {
            return Err(format!("`digestSize` of {bank} is {size}"));
        }
        sizes.insert(id, size);
    }
    Ok(sizes)
}
