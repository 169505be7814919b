//! The files of one TPM quote, as tpm2-tools and the kernel write them.

mod part;
mod pcrs;

use std::collections::BTreeMap;

use part::Part;
use poolproof_evidence::bounds::ENVELOPE_BYTES;
use poolproof_evidence::hardware::Status;
use poolproof_evidence::hardware::tpm::{Quote, Replay};
use poolproof_evidence::syntax::{Problem, text};
use poolproof_evidence::{Blob, Evidence, TpmAttestation};

use crate::Input;
use crate::reader::{About, Context, ReadError, Reading};

pub(crate) const FORMAT: &str = "tpm";
/// Logs are base64-encoded twice on their way into an envelope.
const LOG_BYTES: u64 = ENVELOPE_BYTES / 2;

/// Combines a quote, its signature, key and PCR values, and any logs. Each file is recognised by
/// its content.
pub fn read_quote<'a>(
    inputs: impl IntoIterator<Item = &'a Input>,
) -> Result<TpmAttestation, Problem> {
    let inputs: Vec<&Input> = inputs.into_iter().collect();
    let Some(file) = inputs.iter().find(|input| is_quote(input)) else {
        let names: Vec<_> = inputs.iter().map(|input| input.name.as_str()).collect();
        return Err(Part::Quote.missing_error().in_file(&names.join(", ")));
    };
    let quote = Quote::parse(&file.bytes).map_err(|why| Problem::new(&file.name, why))?;

    let mut parts = BTreeMap::<Part, &Input>::new();
    for &input in &inputs {
        let part = Part::of(&input.bytes, Some(&quote)).ok_or_else(|| unknown(input))?;
        if let Some(first) = parts.insert(part, input) {
            return Err(ReadError::new(format!("it and {} both hold {part}", first.name))
                .with_hint("give the files of one quote, and one form of each")
                .in_file(&input.name));
        }
    }
    let needed =
        |part: Part| parts.get(&part).ok_or_else(|| part.missing_error().in_file(&file.name));
    let values = needed(Part::Pcrs)?;
    Ok(TpmAttestation {
        quote: Blob(file.bytes.clone()),
        signature: Blob(needed(Part::Signature)?.bytes.clone()),
        key: Blob(key(&needed(Part::Key)?.bytes)),
        pcrs: pcrs::read(&values.bytes, &quote).map_err(|error| error.in_file(&values.name))?,
        boot_log: parts.get(&Part::BootLog).map(|log| Blob(log.bytes.clone())),
        ima_log: parts.get(&Part::ImaLog).map(|log| Blob(ima_log(&log.bytes))),
    })
}

/// Replays a boot log or an IMA log that comes with no quote.
pub fn replay_log(input: &Input) -> Result<Replay, Problem> {
    match Part::of(&input.bytes, None) {
        Some(Part::BootLog) => Ok(Replay::of_boot_log(&input.bytes)),
        Some(Part::ImaLog) => Ok(Replay::of_ima_log(&ima_log(&input.bytes))),
        _ => Err(Problem::new(&input.name, "it is neither a boot log nor an IMA log")),
    }
}

/// Keep a quote that will fail. Dropping it would leave an older one current.
pub(crate) fn reading(
    attestation: TpmAttestation,
    context: &mut Context<'_>,
) -> Result<Reading, ReadError> {
    let logs = attestation.boot_log.iter().chain(&attestation.ima_log);
    if logs.map(|log| log.0.len() as u64).sum::<u64>() > LOG_BYTES {
        return Err(ReadError::new(format!("its logs are larger than {} MiB", LOG_BYTES >> 20))
            .with_hint("narrow the IMA policy and reboot, or leave the IMA log out"));
    }
    for check in
        attestation.appraise().checks.iter().filter(|check| check.status > Status::NotChecked)
    {
        context.note(format!("it will not pass: {}: {}", check.name, check.detail));
    }
    let evidence = Evidence::TpmAttestation(attestation);
    Ok(Reading { about: About::ThisNode, observed_at: None, evidence })
}

/// Separates the files of a quote from other tools' output. Without a quote, none is a TPM's.
pub(crate) fn separate(inputs: &[Input]) -> (Vec<&Input>, Vec<&Input>) {
    let Some(file) = inputs.iter().find(|input| is_quote(input)) else {
        return (Vec::new(), inputs.iter().collect());
    };
    let quote = Quote::parse(&file.bytes).ok();
    inputs.iter().partition(|input| Part::of(&input.bytes, quote.as_ref()).is_some())
}

pub(crate) fn is_quote(input: &Input) -> bool {
    input.bytes.starts_with(&Quote::MAGIC)
}

fn unknown(input: &Input) -> Problem {
    let error = if input.bytes.is_empty() {
        ReadError::new("it is empty").with_hint("check that the tool ran; only root reads the logs")
    } else {
        ReadError::new("it is not a quote, signature, public key, PCR values, boot log or IMA log")
            .with_hint("docs/tpm.md shows the commands that write them")
    };
    error.in_file(&input.name)
}

fn key(bytes: &[u8]) -> Vec<u8> {
    let text = text::without_styling(text::decode(bytes));
    if part::is_pem_key(&text) { text.trim().into() } else { bytes.to_vec() }
}

/// A path can contain any byte, so decode the log only if it was evidently saved as text.
fn ima_log(bytes: &[u8]) -> Vec<u8> {
    let first = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let is_untouched = |line: &str| part::is_ima_line(line) && !line.contains('\r');
    if part::is_binary_ima_log(bytes) || str::from_utf8(first).is_ok_and(is_untouched) {
        return bytes.to_vec();
    }
    text::without_styling(text::decode(bytes)).as_bytes().to_vec()
}
