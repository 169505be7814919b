//! One gate's own store. The log is JSON Lines, in files that are named by the hour of arrival.
//! Each object is a file in a subfolder.

mod log;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use poolproof_evidence::bounds;
use poolproof_evidence::syntax::Problem;
use poolproof_files as files;

use self::log::{LogFile, Tail};
use crate::interface::FOLDERS;
use crate::{Batch, Changes, Cursor, Location, Store};

/// The index that 0.1.0 kept. Checkpoints replace it.
const OLD_SUMMARY: &str = ".poolproof-summary";

pub struct FolderStore {
    folder: PathBuf,
    /// What messages call the folder.
    name: String,
    /// The folder itself, locked against a second writer.
    _lock: Option<File>,
    tail: Option<Tail>,
    /// How many bytes and lines of each file this handle has read or written.
    done: BTreeMap<String, (u64, usize)>,
    /// How many bytes of each file it may read.
    end: Option<BTreeMap<String, (u64, usize)>>,
    /// The files that it has yet to read, last first.
    unread: Vec<LogFile>,
    /// The files that locations refer to.
    units: Vec<String>,
}

impl FolderStore {
    /// Opens or starts a store to write to it, and clears away what a crash left half written.
    pub fn open(folder: &Path) -> Result<Self, Problem> {
        let open = || {
            fs::create_dir_all(folder)?;
            let handle = File::open(folder)?;
            // The store names every tenant's workloads. This fails harmlessly if another user owns
            // the folder.
            handle.set_permissions(PermissionsExt::from_mode(0o700)).ok();
            handle.try_lock().map_err(|error| match error {
                fs::TryLockError::WouldBlock => {
                    io::Error::other("another gate is using this store")
                }
                fs::TryLockError::Error(error) => error,
            })?;
            for above in folder.canonicalize()?.ancestors().skip(1).take(2) {
                // Sync the parents, so that a new folder survives a power cut. Errors are ignored,
                // since any parent that was just created can be opened.
                File::open(above).and_then(|above| above.sync_all()).ok();
            }
            for within in FOLDERS.map(|name| folder.join(name)).iter().chain([&folder.to_owned()]) {
                let drafts = names_in(within)?
                    .into_iter()
                    .filter(|name| name.starts_with(".tmp") || name == OLD_SUMMARY);
                drafts.map(|name| within.join(name)).try_for_each(fs::remove_file)?;
            }
            log::files(folder)?
                .last()
                .map_or(Ok(()), |last| log::mend_last_line(&folder.join(&last.name)))?;
            Ok(Self { _lock: Some(handle), ..Self::open_to_read(folder, files::name_of(folder)) })
        };
        let hint =
            "--store names a folder that the gate's user owns, and no other gate uses".to_owned();
        open().map_err(|error| files::problem(folder, &error).with_hint(hint))
    }

    /// A handle that takes no lock, so that a gate can go on writing. Messages call it `name`.
    pub fn open_to_read(folder: &Path, name: String) -> Self {
        let (tail, done, end, unread, units) = Default::default();
        Self { folder: folder.to_owned(), name, _lock: None, tail, done, end, unread, units }
    }

    /// Whether a folder is a store that has more than a log.
    pub fn has_objects(folder: &Path) -> bool {
        let has_any = |name| {
            let names = names_in(&folder.join(name)).unwrap_or_default();
            names.iter().any(|name| name.ends_with(".zst"))
        };
        FOLDERS.into_iter().any(has_any)
    }

    /// Whether a file of a store's folder is the store's own. People may have put others there.
    pub fn owns(name: &str) -> bool {
        FOLDERS.contains(&name)
            || name == OLD_SUMMARY
            || name.starts_with(".tmp")
            || LogFile::named(name).is_some()
    }

    fn problem(&self, error: &io::Error) -> Problem {
        files::problem(&self.folder, error)
    }

    /// An object's path. Names come from a database too, so none may lead out of the folder.
    fn path_of(&self, name: &str) -> Result<PathBuf, Problem> {
        let is_plain =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        is_plain
            .then(|| self.folder.join(name))
            .ok_or_else(|| Problem::new(name, "it is not an object's name"))
    }

    fn next_batch(&mut self) -> Result<Option<Batch>, Problem> {
        if self.unread.is_empty() {
            self.unread = log::files(&self.folder).map_err(|error| self.problem(&error))?;
            self.unread.reverse();
        }
        while let Some(file) = self.unread.last() {
            let (path, done) = (
                self.folder.join(&file.name),
                self.done.get(&file.name).copied().unwrap_or_default(),
            );
            let end = self
                .end
                .as_ref()
                .map_or(u64::MAX, |end| end.get(&file.name).map_or(0, |(bytes, _)| *bytes));
            // Fail if it is unreadable: skipping it could bring back the documents that it supersedes.
            let read = log::read_lines(&path, file, self.units.len() as u64, done, end);
            let (lines, now_done) = read.map_err(|error| files::problem(&path, &error))?;
            if now_done != done {
                self.units.push(file.name.clone());
                self.done.insert(file.name.clone(), now_done);
                return Ok(Some(Batch { source: format!("{}/{}", self.name, file.name), lines }));
            }
            self.unread.pop();
        }
        Ok(None)
    }
}

/// The names in a folder, which need not exist.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => {
            entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        }
    }
}

/// Makes a folder that only its owner can read. Somebody may have deleted the store's.
fn make_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn files_in(cursor: &Cursor) -> BTreeMap<String, (u64, usize)> {
    match cursor {
        Cursor::Files(files) => files.clone(),
        Cursor::Row { .. } => BTreeMap::new(),
    }
}

impl Store for FolderStore {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn connect(&self) -> Box<dyn Store> {
        Box::new(Self::open_to_read(&self.folder, self.name()))
    }

    fn append(&mut self, lines: &[String], at: Timestamp) -> Result<(), Problem> {
        let tail = self.tail.take().filter(|tail| tail.has_room(at));
        let appended =
            tail.map_or_else(|| Tail::start(&self.folder, at), Ok).and_then(|mut tail| {
                let written = tail.append(lines)?;
                self.done.insert(tail.name.clone(), tail.length);
                self.tail = Some(tail);
                written
            });
        appended.map_err(|error| self.problem(&error))
    }

    /// It also ends the current file, so that the log can be trimmed at the cursor.
    fn cursor(&mut self) -> Cursor {
        self.tail = None;
        self.done.retain(|name, _| self.folder.join(name).try_exists().unwrap_or(true));
        Cursor::Files(self.done.clone())
    }

    fn seek(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        self.done = files_in(cursor);
        self.unread.clear();
        // A file that is shorter than it was has been replaced.
        self.done.retain(|name, (bytes, _)| {
            self.folder.join(name).metadata().is_ok_and(|file| file.len() >= *bytes)
        });
        Ok(())
    }

    fn stop_at(&mut self, cursor: &Cursor) {
        self.end = Some(files_in(cursor));
    }

    fn read(&mut self) -> Result<Changes, Problem> {
        Ok(self
            .next_batch()?
            .map_or(Changes::None, |batch| Changes::Added { batch, is_full: true }))
    }

    fn fetch(&mut self, locations: &[Location]) -> Result<Vec<Vec<u8>>, Problem> {
        let name = |location: &Location| self.units.get(location.unit as usize);
        let mut lines = Vec::new();
        for locations in locations.chunk_by(|one, next| name(one) == name(next)) {
            let Some(path) = locations.first().and_then(name).map(|name| self.folder.join(name))
            else {
                continue;
            };
            let read = File::open(&path).and_then(|file| {
                locations.iter().try_for_each(|location| {
                    let mut line = vec![0; location.length as usize];
                    file.read_exact_at(&mut line, location.start.into()).map(|()| lines.push(line))
                })
            });
            read.map_err(|error| files::problem(&path, &error))?;
        }
        Ok(lines)
    }

    fn trim(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        let (done, all) =
            (files_in(cursor), log::files(&self.folder).map_err(|error| self.problem(&error))?);
        for file in all {
            let (path, Some(done)) = (self.folder.join(&file.name), done.get(&file.name)) else {
                continue;
            };
            let rest = log::read_lines(&path, &file, 0, *done, u64::MAX);
            let removed =
                rest.and_then(|(lines, _)| if lines.is_empty() { remove(&path) } else { Ok(()) });
            removed.map_err(|error| files::problem(&path, &error))?;
        }
        Ok(())
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        let mut names =
            names_in(&self.folder.join(folder)).map_err(|error| self.problem(&error))?;
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        Ok(names.into_iter().map(|name| format!("{folder}/{name}")).collect())
    }

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>, Problem> {
        let path = self.path_of(name)?;
        match files::read_limited(&path, bounds::EVIDENCE_FILE_BYTES) {
            Err(_) if path.try_exists().is_ok_and(|exists| !exists) => Ok(None),
            read => read.map(Some),
        }
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let path = self.path_of(name)?;
        let write = || {
            let within = path.parent().unwrap_or(&self.folder);
            make_private(within)?;
            let mut draft = tempfile::NamedTempFile::new_in(within)?;
            draft.write_all(bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            [within, &self.folder].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
        };
        write().map_err(|error| files::problem(&path, &error))
    }

    fn delete(&mut self, name: &str) -> Result<(), Problem> {
        let path = self.path_of(name)?;
        remove(&path).map_err(|error| files::problem(&path, &error))
    }
}
