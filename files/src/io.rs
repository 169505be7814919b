//! Reading within limits, and writing so that nothing is lost.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use poolproof_evidence::bounds::{CONFIG_BYTES, TOOL_OUTPUT_BYTES};
use poolproof_evidence::syntax::{Problem, SourceFile, text};

/// Reads a file, or standard input for `-`. More than `limit` bytes is an error.
pub fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>, Problem> {
    let read = || {
        let mut bytes = Vec::new();
        if path == Path::new("-") {
            io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
        } else {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            if size > limit {
                return Err(too_large(limit));
            }
            bytes.reserve(usize::try_from(size).unwrap_or(0));
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
    };
    read().map_err(|error| problem(path, &error))
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read>, Problem> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let open = || {
        let file = File::open(path)?;
        match file.metadata()? {
            metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            metadata if metadata.len() > TOOL_OUTPUT_BYTES => Err(too_large(TOOL_OUTPUT_BYTES)),
            _ => Ok(file),
        }
    };
    Ok(Box::new(open().map_err(|error| problem(path, &error))?))
}

pub fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it is larger than {} MiB", limit >> 20))
}

/// Reads and decodes a file that a person wrote.
pub fn read_source(path: &Path, limit: u64) -> Result<SourceFile, Problem> {
    Ok(SourceFile::new(name_of(path), text::decode(&read_limited(path, limit)?)))
}

/// Atomically replaces a text file, unless it has changed since it was read as `was`.
pub fn replace_text(was: &SourceFile, text: &str) -> Result<(), Problem> {
    let path = Path::new(&was.name);
    let saved = read_limited(path, CONFIG_BYTES)?;
    if text::decode(&saved) != was.text {
        return Err(Problem::new(&was.name, "it changed while it was being read"));
    }
    if was.text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Problem::new(
            &was.name,
            "it is not valid UTF-8, so rewriting it would lose text",
        )
        .with_hint("save it as UTF-8".to_owned()));
    }
    let text = if saved.windows(2).filter(|pair| pair == b"\r\n").count()
        == was.text.matches('\n').count().max(1)
    {
        text.replace('\n', "\r\n")
    } else {
        text.to_owned()
    };
    write_whole(path, text.as_bytes())
}

/// Writes a file atomically.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    let write = || {
        // Opening it gives a new file the usual permissions, and refuses one that is read-only.
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let metadata = OpenOptions::new().append(true).create(true).open(path)?.metadata()?;
        if !metadata.is_file() {
            return fs::write(path, bytes);
        }
        let real = path.canonicalize()?;
        let mut draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(bytes)?;
        draft.as_file().set_permissions(metadata.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(&real).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| problem(path, &error))
}

/// Replaces a file atomically. It never has other permissions than `mode`, even for a moment.
pub fn write_secret(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Problem> {
    let write = || {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        draft.write_all(bytes)?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| problem(path, &error))
}

/// The size of the regular file that `path` leads to, or `None` if that is no such file under `folder`.
pub fn size_within(folder: &Path, path: &Path) -> io::Result<Option<u64>> {
    let real = path.canonicalize()?;
    if !real.starts_with(folder.canonicalize()?) {
        return Ok(None);
    }
    let metadata = real.metadata()?;
    Ok(metadata.is_file().then_some(metadata.len()))
}

/// A path as messages show it.
pub fn name_of(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

pub fn problem(path: &Path, error: &io::Error) -> Problem {
    let message = error.to_string();
    let message = message.split_once(" (os error").map_or(&*message, |(words, _)| words);
    let mut letters = message.chars();
    let lowered: String =
        letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect();
    Problem::new(name_of(path), lowered)
}
