//! Copies a store into a new folder.

use std::path::Path;

use jiff::Timestamp;
use poolproof_evidence::syntax::Problem;
use poolproof_evidence::syntax::time::hour_of;
use poolproof_files as files;

use crate::entry::one_line;
use crate::interface::FOLDERS;
use crate::{Changes, FolderStore, SEGMENTS, Store, frames};

/// Copies everything, and counts the documents in the log and the segments.
pub fn export(from: &mut dyn Store, folder: &Path) -> Result<usize, Problem> {
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        let hint = "name a new folder with --out".to_owned();
        return Err(Problem::new(files::name_of(folder), "it is not empty").with_hint(hint));
    }
    let parent = folder.parent().unwrap_or(Path::new("."));
    let at_folder = |error| files::problem(folder, &error);
    std::fs::create_dir_all(parent).map_err(at_folder)?;
    // Write to a temporary folder first: a partial export would bring back superseded documents.
    let scratch = tempfile::tempdir_in(parent).map_err(at_folder)?;
    let draft = scratch.path().join("store");
    let mut to = FolderStore::open(&draft)?;
    // The log goes first, since a gate deletes it only after it has written the segments.
    let mut count = copy_log(from, &mut to)?;
    for objects in FOLDERS {
        for name in from.list(objects)? {
            let Some(bytes) = from.get(&name)? else { continue };
            if objects == SEGMENTS {
                let (frames, _) = frames::read(&bytes);
                count += frames
                    .iter()
                    .filter_map(frames::Frame::entries)
                    .map(|entries| entries.len())
                    .sum::<usize>();
            }
            to.put(&name, &bytes)?;
        }
    }
    std::fs::rename(draft, folder).map_err(at_folder)?;
    Ok(count)
}

fn copy_log(from: &mut dyn Store, to: &mut FolderStore) -> Result<usize, Problem> {
    let (mut count, mut time) = (0, Timestamp::MIN);
    loop {
        let lines = match from.read()? {
            Changes::Added { batch, .. } => batch.lines,
            Changes::None => return Ok(count),
            Changes::Rewound => {
                return Err(Problem::new(from.name(), "a gate sealed its log meanwhile")
                    .with_hint("try again".to_owned()));
            }
        };
        for lines in lines.chunk_by(|one, next| hour_of(one.arrived_by) == hour_of(next.arrived_by))
        {
            time = lines.iter().map(|line| line.arrived_by).fold(time, Ord::max);
            // 0.1.0 stored an envelope as it was sent, on any number of lines.
            let texts = lines.iter().map(|line| one_line(&String::from_utf8_lossy(&line.bytes)));
            to.append(&Vec::from_iter(texts), time)?;
        }
        count += lines.len();
    }
}
