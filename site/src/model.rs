//! Comparing a model's folder with its signed list of files.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use poolproof_evidence::artifact::{
    Comparison, Entry, EntryType, Fault, Manifest, Piece, PieceHasher,
};
use poolproof_evidence::syntax::{Digest, Problem};
use poolproof_files as files;
use walkdir::{DirEntry, WalkDir};

use crate::{Progress, hashing};

/// How a model differs from what was signed.
#[derive(Debug)]
pub struct Differences {
    pub faults: BTreeMap<String, Fault>,
    /// The unsigned files that were ignored.
    pub unchecked: Vec<String>,
}

/// Checks a model's folder or single file. Only files found by listing it are opened; paths from
/// the signature are never followed.
pub fn check_model(
    model: &Path,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<Differences, Problem> {
    let model = &snapshot_in(model);
    let metadata = model.metadata().map_err(|error| files::problem(model, &error))?;
    let entries = if metadata.is_dir() {
        entries_in(model, &|path| manifest.ignores(path))?
    } else {
        let name = model.file_name().unwrap_or_default().to_string_lossy();
        let found = match metadata.is_file() {
            true => EntryType::File { size: metadata.len() },
            false => EntryType::Unusable(Fault::NotAFile),
        };
        vec![Entry { path: manifest.single_file_path(&name).to_owned(), found }]
    };
    let Comparison { mut faults, unchecked, pieces } = manifest.compare(entries);
    let locate = |path: &str| if metadata.is_dir() { model.join(path) } else { model.to_owned() };
    let changed = hashing::changed(pieces, &manifest.hasher(), locate, progress)?;
    faults.extend(changed.into_iter().map(|path| (path, Fault::Changed)));
    Ok(Differences { faults, unchecked })
}

/// The digest that `model_signing sign` gives a model by default, or else the files that prevent one.
pub fn model_digest(
    model: &Path,
    progress: &dyn Progress,
) -> Result<Result<Digest, BTreeMap<String, Fault>>, Problem> {
    let model = &snapshot_in(model);
    let metadata = model.metadata().map_err(|error| files::problem(model, &error))?;
    // The root of a volume has `lost+found`, which only root can read.
    let is_ignored = |path: &str| Manifest::ignores_by_default(path) || path == "lost+found";
    let entries = match (metadata.is_dir(), metadata.is_file()) {
        (true, _) => entries_in(model, &is_ignored)?,
        (_, true) => {
            vec![Entry { path: String::new(), found: EntryType::File { size: metadata.len() } }]
        }
        _ => {
            return Err(Problem::new(
                files::name_of(model),
                "it is not a folder or a regular file",
            ));
        }
    };
    let (mut pieces, mut faults) = (Vec::new(), BTreeMap::new());
    for Entry { path, found } in entries.into_iter().filter(|entry| !is_ignored(&entry.path)) {
        match found {
            EntryType::File { size } | EntryType::Link { size } => {
                pieces.push(Piece { path, bytes: 0..size, digest: Vec::new() })
            }
            EntryType::Unusable(fault) => _ = faults.insert(path, fault),
        }
    }
    if !faults.is_empty() {
        return Ok(Err(faults));
    } else if pieces.is_empty() {
        return Err(Problem::new(files::name_of(model), "it holds no file"));
    }
    let locate = |path: &str| if metadata.is_dir() { model.join(path) } else { model.to_owned() };
    let mut all = hashing::digests(pieces, &PieceHasher::sha256(), locate, progress)?;
    // `model_signing` compares paths part by part, so `a/b` comes before `a.b`.
    all.sort_by(|(one, _), (other, _)| one.path.split('/').cmp(other.path.split('/')));
    Ok(Ok(Digest::of(&Vec::from_iter(all.into_iter().flat_map(|(_, digest)| digest)))))
}

/// For a repository in Hugging Face's cache, the snapshot of its `main` branch. Otherwise the path.
fn snapshot_in(model: &Path) -> PathBuf {
    // Files beside the cache's own would go unchecked.
    let is_of_cache = |entry: std::fs::DirEntry| {
        ["blobs", "refs", "snapshots", "trees", ".no_exist"]
            .iter()
            .any(|name| entry.file_name() == *name)
    };
    let is_cache =
        model.read_dir().is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_of_cache)));
    let commit = files::read_source(&model.join("refs/main"), 100).ok().filter(|_| is_cache);
    let commit = commit.filter(|file| file.text.trim().chars().all(|c| c.is_ascii_hexdigit()));
    let snapshot = commit.map(|file| model.join("snapshots").join(file.text.trim()));
    snapshot.filter(|folder| folder.is_dir()).unwrap_or_else(|| model.to_owned())
}

/// If the folder is in a snapshot in Hugging Face's cache, the folder that its links lead to.
fn blobs_of(folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let snapshots = folder.ancestors().skip(1).find(|above| above.ends_with("snapshots"))?;
    Some(snapshots.with_file_name("blobs"))
}

/// A path from the model's folder, spelt as a signature would.
pub fn signed_name(relative: &Path) -> String {
    let parts = relative.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
}

fn entries_in(folder: &Path, is_ignored: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>, Problem> {
    let (mut entries, blobs) = (Vec::new(), blobs_of(folder));
    let mut walk = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(folder).to_owned();
            files::problem(
                &path,
                &error.into_io_error().unwrap_or(std::io::ErrorKind::Other.into()),
            )
        })?;
        let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        let mut path = signed_name(relative);
        if entry.file_type().is_dir() {
            if !is_ignored(&path) {
                continue;
            }
            walk.skip_current_dir();
        }
        let found = if relative.to_str().is_some() {
            entry_type(folder, blobs.as_deref(), &entry)?
        } else {
            // Append a NUL, so that an invalid name cannot equal a signed name with U+FFFD.
            path.push('\0');
            EntryType::Unusable(Fault::NotAFile)
        };
        entries.push(Entry { path, found });
    }
    Ok(entries)
}

fn entry_type(folder: &Path, blobs: Option<&Path>, entry: &DirEntry) -> Result<EntryType, Problem> {
    let path = entry.path();
    // The cache made these links, not the model's signer.
    if let Some(size) = blobs.and_then(|blobs| files::size_within(blobs, path).ok().flatten()) {
        return Ok(EntryType::File { size });
    }
    Ok(if entry.file_type().is_file() {
        let metadata = path.metadata().map_err(|error| files::problem(path, &error))?;
        EntryType::File { size: metadata.len() }
    } else if entry.file_type().is_symlink() {
        let size = files::size_within(folder, path).ok().flatten();
        size.map_or(EntryType::Unusable(Fault::LinkLeaves), |size| EntryType::Link { size })
    } else {
        EntryType::Unusable(Fault::NotAFile)
    })
}
