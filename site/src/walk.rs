//! Reading a folder whose files are signed: any depth, any file names.

use std::path::Path;

use poolproof_engine::verify::Rejection;
use rayon::iter::Either;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::files;
use crate::store::SUMMARY_FILE;

/// Gives `read` the name and path of each file, and of each folder that `is_whole` in place of its
/// files. What cannot be read is rejected like any other junk, so that it cannot lock a pool. Names
/// start at `site`, so that a verdict is the same wherever that lies.
pub(crate) fn each_entry<T: Send>(
    folder: &Path,
    site: &Path,
    is_whole: fn(&Path) -> bool,
    read: impl Fn(&str, &Path) -> Result<T, String> + Sync,
) -> (Vec<T>, Vec<Rejection>) {
    if folder.symlink_metadata().is_err() {
        return Default::default();
    }
    let mut walk = WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| {
        ![".git", ".gitkeep", ".gitignore", SUMMARY_FILE]
            .iter()
            .any(|name| entry.file_name() == *name)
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
        let path = entry.as_ref().map_or_else(|it| it.path().unwrap_or(folder), |it| it.path());
        let source = files::name_of(path.strip_prefix(site).unwrap_or(path));
        let outcome = match entry {
            Ok(it) if it.file_type().is_file() || it.file_type().is_dir() => read(&source, path),
            // Reading a pipe or a device might never end.
            Ok(_) => Err("it is not a regular file".to_owned()),
            Err(error) => Err(error.io_error().map_or_else(
                || "it is a link that leads in a circle".to_owned(),
                |cause| files::problem(path, cause).message,
            )),
        };
        match outcome {
            Ok(content) => Either::Left(content),
            Err(reason) => Either::Right(Rejection { source, reason }),
        }
    })
}
