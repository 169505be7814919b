//! The files that a command line names.

use std::path::Path;
use std::str::FromStr;

use poolproof_collect::Input;
use poolproof_evidence::bounds;
use poolproof_evidence::hardware::nvidia::DeviceEvidence;
use poolproof_evidence::syntax::{Problem, text};

use crate::output::Failure;

pub(crate) fn read_input(path: &Path) -> Result<Input, Failure> {
    let bytes = poolproof_files::read_limited(path, bounds::TOOL_OUTPUT_BYTES)?;
    Ok(Input { name: input_name(path), bytes })
}

/// A questionnaire's name, without its folder, and its bytes.
pub(crate) fn read_workbook(path: &Path) -> Result<(String, Vec<u8>), Problem> {
    Ok((short_name(path), poolproof_files::read_limited(path, bounds::WORKBOOK_BYTES)?))
}

/// An input's name without its folder.
pub(crate) fn short_name(path: &Path) -> String {
    input_name(path.file_name().map_or(path, Path::new))
}

/// Splits `NAME=FILE`, unless a file has that whole name.
pub(crate) fn named_file<T: FromStr>(path: &Path) -> (Option<T>, &Path) {
    let parts = path.to_str().and_then(|text| text.split_once('=')).filter(|_| !path.exists());
    let named = parts.and_then(|(name, file)| Some((name.parse().ok()?, Path::new(file))));
    named.map_or((None, path), |(name, file)| (Some(name), file))
}

pub(crate) fn input_name(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// A list of GPU reports, or a single one if its `chain` is given.
pub(crate) fn read_reports(
    file: &Path,
    chain: Option<&Path>,
) -> Result<Vec<DeviceEvidence>, Failure> {
    parse_reports(file, &poolproof_files::read_limited(file, bounds::ENVELOPE_BYTES)?, chain)
}

pub(crate) fn parse_reports(
    file: &Path,
    bytes: &[u8],
    chain: Option<&Path>,
) -> Result<Vec<DeviceEvidence>, Failure> {
    let text = text::decode(bytes);
    let reports = match (text.trim_start().starts_with(['[', '{']), chain) {
        (true, None) => DeviceEvidence::list(&text),
        (true, Some(_)) => Err("a list holds its own certificates: leave out --chain".to_owned()),
        _ if text.trim().is_empty() => Err("it is empty".to_owned()),
        (false, None) => Err("it is not a JSON list; for a single report, give --chain".to_owned()),
        (false, Some(chain)) => {
            let chain = poolproof_files::read_source(chain, bounds::POLICY_FILE_BYTES)?;
            let report = DeviceEvidence::bare(bytes, &chain.text);
            return Ok(vec![report.map_err(|why| Problem::new(&chain.name, why))?]);
        }
    };
    Ok(reports.map_err(|why| Problem::new(file.display().to_string(), why))?)
}
