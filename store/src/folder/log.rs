//! The files of a folder's log.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use poolproof_evidence::bounds;
use poolproof_evidence::syntax::time::hour_of;

use super::{make_private, names_in};
use crate::{Entry, Location, LogLine};

const FILE_BYTES: u64 = 128 << 20;
const BATCH_BYTES: u64 = 8 << 20;
/// An envelope with its label. Anything longer is read in pieces, each of which is damaged.
const LINE_BYTES: u64 = bounds::ENVELOPE_BYTES + 4096;

/// A file of the log. They sort in the order in which they were written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LogFile {
    /// It rises from file to file, whatever the clock does. 0.1.0's files have none.
    sequence: Option<u64>,
    pub(super) name: String,
    /// The last moment of its hour.
    arrived_by: Timestamp,
}

impl LogFile {
    /// Parses `HOUR.SEQUENCE-RANDOM.jsonl`, or 0.1.0's `HOUR.NUMBER.jsonl`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let (hour, rest) = name.strip_suffix(".jsonl")?.split_once('.')?;
        let arrived_by = format!("{hour}:59:59.999999999Z").parse().ok()?;
        let sequence = rest.split_once('-').and_then(|(sequence, _)| sequence.parse().ok());
        Some(Self { sequence, name: name.to_owned(), arrived_by })
    }
}

pub(super) fn files(folder: &Path) -> io::Result<Vec<LogFile>> {
    let mut files =
        Vec::from_iter(names_in(folder)?.iter().filter_map(|name| LogFile::named(name)));
    files.sort();
    Ok(files)
}

/// The file that is being written.
pub(super) struct Tail {
    pub(super) name: String,
    /// Its bytes and its lines.
    pub(super) length: (u64, usize),
    hour: i64,
    file: File,
}

impl Tail {
    pub(super) fn start(folder: &Path, at: Timestamp) -> io::Result<Self> {
        make_private(folder)?;
        let sequence =
            files(folder)?.last().and_then(|last| last.sequence).unwrap_or(0).saturating_add(1);
        // The random part keeps a cursor from mistaking this for a deleted file.
        let name =
            format!("{}.{sequence:08}-{:08x}.jsonl", at.strftime("%Y-%m-%dT%H"), fastrand::u32(..));
        let file = OpenOptions::new().append(true).create_new(true).open(folder.join(&name))?;
        File::open(folder)?.sync_all()?;
        Ok(Self { name, length: (0, 0), hour: hour_of(at), file })
    }

    /// False also if somebody has deleted or cut the file.
    pub(super) fn has_room(&self, at: Timestamp) -> bool {
        let is_untouched =
            self.file.metadata().is_ok_and(|file| file.nlink() > 0 && file.len() == self.length.0);
        is_untouched && self.hour == hour_of(at) && self.length.0 < FILE_BYTES
    }

    /// The inner error means that nothing was added. After the outer one, the file must be abandoned.
    pub(super) fn append(&mut self, lines: &[String]) -> io::Result<io::Result<()>> {
        let text = lines.join("\n") + "\n";
        let written = self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_data());
        match written {
            Ok(()) => {
                self.length = (self.length.0 + text.len() as u64, self.length.1 + lines.len())
            }
            Err(_) => self.file.set_len(self.length.0)?,
        }
        Ok(written)
    }
}

/// The length of a line without its end. `None` for a last line that is still being written.
fn content_length(line: &[u8]) -> Option<usize> {
    let (last, content) = line.split_last()?;
    (*last == b'\n' || line.len() as u64 == LINE_BYTES || Entry::is_whole(content))
        .then_some(content.len())
}

/// Some lines after the bytes and lines that are `done`, and how many are done then. A file that
/// is gone has none.
pub(super) fn read_lines(
    path: &Path,
    file: &LogFile,
    unit: u64,
    done: (u64, usize),
    end: u64,
) -> io::Result<(Vec<LogLine>, (u64, usize))> {
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((Vec::new(), done)),
        opened => BufReader::with_capacity(1 << 16, opened?),
    };
    reader.seek(SeekFrom::Start(done.0))?;
    let (mut lines, (mut offset, mut number)) = (Vec::new(), done);
    while offset < end.min(done.0 + BATCH_BYTES) {
        let mut bytes = Vec::new();
        let read = reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes)?;
        let Some(length) = content_length(&bytes) else { break };
        bytes.truncate(length);
        let start =
            u32::try_from(offset).map_err(|_| poolproof_files::too_large(u32::MAX.into()))?;
        (offset, number) = (offset + read as u64, number + 1);
        if !bytes.trim_ascii().is_empty() {
            let location = Location { unit, start, length: length as u32 };
            lines.push(LogLine { number, arrived_by: file.arrived_by, location, bytes });
        }
    }
    Ok((lines, (offset, number)))
}

/// Truncates an unfinished last line, which was never acknowledged.
pub(super) fn mend_last_line(path: &Path) -> io::Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    let (mut reader, mut line, mut whole) = (BufReader::new(&file), Vec::new(), 0);
    while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0
        && content_length(&line).is_some()
    {
        whole += line.len() as u64;
        line.clear();
    }
    if whole == 0 {
        return fs::remove_file(path);
    }
    // The complete lines count from now on, so sync them even if they were never acknowledged.
    file.set_len(whole).and_then(|()| file.sync_all())
}
