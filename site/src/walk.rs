//! Reading a folder whose files are signed: any depth, any file names.

use std::io;
use std::path::Path;

use poolproof_engine::verify::{Rejection, VerifyError};
use poolproof_evidence::syntax::Problem;
use poolproof_files as files;
use poolproof_store::FolderStore;
use rayon::iter::Either;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::stored;

/// Calls `read` with the name and path of each file. A folder for which `is_whole` holds is passed
/// as one entry. A store's own files are left out.
///
/// An unreadable entry becomes a rejection, so that it cannot block a pool. Names are relative to
/// `site`, so that verdicts do not depend on where the site is.
pub(crate) fn each_entry<T: Send>(
    folder: &Path,
    site: &Path,
    is_whole: fn(&Path) -> bool,
    read: impl Fn(&str, &Path) -> Result<T, VerifyError> + Sync,
) -> (Vec<T>, Vec<Rejection>) {
    if folder.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Default::default();
    }
    let mut walk = WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        let is_stored =
            FolderStore::owns(&name) && entry.path().parent().is_some_and(stored::is_store);
        !is_stored && ![".git", ".gitkeep", ".gitignore"].contains(&&*name)
    });
    let mut entries = Vec::new();
    while let Some(entry) = walk.next() {
        match &entry {
            Ok(found) if !found.file_type().is_dir() => {}
            Ok(found) if is_whole(found.path()) => walk.skip_current_dir(),
            Ok(_) => continue,
            Err(_) => {}
        }
        entries.push(entry);
    }
    entries.par_iter().partition_map(|entry| {
        let path = entry
            .as_ref()
            .map_or_else(|error| error.path().unwrap_or(folder), |entry| entry.path());
        let source = files::name_of(path.strip_prefix(site).unwrap_or(path));
        let outcome = match entry {
            Ok(entry) if entry.file_type().is_file() || entry.file_type().is_dir() => {
                read(&source, path)
            }
            // Reading a pipe or a device might never end.
            Ok(_) => Err(VerifyError::Unreadable("it is not a regular file".to_owned())),
            Err(error) => Err(VerifyError::Unreadable(error.io_error().map_or_else(
                || "it is a symbolic link loop".to_owned(),
                |cause| files::problem(path, cause).message,
            ))),
        };
        match outcome {
            Ok(content) => Either::Left(content),
            Err(error) => Either::Right(Rejection::new(&source, &error)),
        }
    })
}

/// Fails if a file was rejected because of a system error, such as too many open files. That must
/// not be mistaken for missing evidence.
pub fn check_reads(rejected: &[Rejection]) -> Result<(), Problem> {
    // EIO, ENOMEM, ENFILE and EMFILE have these numbers on every Unix.
    let failures = [5, 12, 23, 24].map(io::Error::from_raw_os_error);
    let failures = failures.map(|error| files::problem(Path::new(""), &error).message);
    let failed = rejected
        .iter()
        .find(|rejection| failures.iter().any(|words| rejection.reason.ends_with(words)));
    failed.map_or(Ok(()), |rejection| Err(Problem::new(&rejection.source, &rejection.reason)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_file_descriptors_is_an_error_and_a_missing_file_is_not() {
        let rejected = |errno| {
            let error = io::Error::from_raw_os_error(errno);
            let reason = files::problem(Path::new("evidence/a"), &error).message;
            [Rejection::new("evidence/a", &VerifyError::Unreadable(reason))]
        };
        assert!(check_reads(&rejected(24)).is_err());
        assert!(check_reads(&rejected(2)).is_ok());
    }
}
