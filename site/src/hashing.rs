//! Comparing large files with their digests, on all cores.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use poolproof_evidence::artifact::{Piece, PieceHasher};
use poolproof_evidence::syntax::Problem;
use poolproof_files as files;
use rayon::prelude::*;

/// Small enough to stay in a core's cache between the read and the hash.
const BLOCK_BYTES: usize = 256 * 1024;
const PAGE_BYTES: usize = 4096;

/// Receives progress reports from a long job.
pub trait Progress: Sync {
    fn start(&self, total_bytes: u64);
    fn advance(&self, bytes: u64);
}

/// The paths of the pieces that lack their digest. `locate` says where a path is on disk.
pub(crate) fn changed(
    pieces: Vec<Piece>,
    hasher: &PieceHasher,
    locate: impl Fn(&str) -> PathBuf + Sync,
    progress: &dyn Progress,
) -> Result<Vec<String>, Problem> {
    let all = digests(pieces, hasher, locate, progress)?.into_iter();
    Ok(all.filter(|(piece, digest)| piece.digest != *digest).map(|(piece, _)| piece.path).collect())
}

/// Each piece with the digest that it has on disk, in any order.
pub(crate) fn digests(
    mut pieces: Vec<Piece>,
    hasher: &PieceHasher,
    locate: impl Fn(&str) -> PathBuf + Sync,
    progress: &dyn Progress,
) -> Result<Vec<(Piece, Vec<u8>)>, Problem> {
    progress.start(pieces.iter().map(length).fold(0, u64::saturating_add));
    // Each core takes the largest piece left, so that none is left alone with one at the end.
    pieces.sort_by_key(|piece| Reverse(length(piece)));
    let outcomes = pieces.into_iter().par_bridge().map_init(
        || vec![0; BLOCK_BYTES + PAGE_BYTES],
        |block, piece| {
            let path = locate(&piece.path);
            let digest = File::open(&path)
                .and_then(|file| hash(file, &piece, hasher.clone(), aligned(block), progress))
                .map_err(|error| files::problem(&path, &error))?;
            Ok((piece, digest))
        },
    );
    outcomes.collect()
}

/// Some AMD processors copy from the page cache several times slower to just past a page's start,
/// which is where an allocator puts a large block.
fn aligned(buffer: &mut [u8]) -> &mut [u8] {
    let start = buffer.as_ptr().align_offset(PAGE_BYTES).min(PAGE_BYTES);
    let (_, rest) = buffer.split_at_mut(start);
    rest.split_at_mut(BLOCK_BYTES).0
}

fn length(piece: &Piece) -> u64 {
    piece.bytes.end.saturating_sub(piece.bytes.start)
}

fn hash(
    mut file: File,
    piece: &Piece,
    mut hasher: PieceHasher,
    block: &mut [u8],
    progress: &dyn Progress,
) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(piece.bytes.start))?;
    let mut rest = file.take(length(piece));
    loop {
        let read = rest.read(block)?;
        let Some(bytes) = block.get(..read).filter(|bytes| !bytes.is_empty()) else {
            return Ok(hasher.finish());
        };
        hasher.update(bytes);
        progress.advance(read as u64);
    }
}
