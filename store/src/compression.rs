//! Zstandard frames with a checksum, so that damage is found when they are read.

use std::cell::RefCell;
use std::io::{self, Read};

use poolproof_evidence::bounds::EVIDENCE_FILE_BYTES;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{self, CParameter};

/// A frame that says it is larger is read as a stream, so that a wrong size allocates nothing.
const TRUSTED_SIZE: u64 = 4 << 20;

thread_local! {
    // Setting up a context costs more than compressing one document.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Compresses at a level from 1, the fastest, to 19.
pub fn compress(bytes: &[u8], level: i32) -> io::Result<Vec<u8>> {
    let with = |compressor: &mut Compressor<'_>| {
        compressor.set_parameter(CParameter::CompressionLevel(level))?;
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        compressor.compress(bytes)
    };
    // Higher levels need large tables, which no thread should keep.
    if level == 1 { COMPRESSOR.with_borrow_mut(with) } else { with(&mut Compressor::default()) }
}

/// The content of one or more frames. `None` if they are damaged.
pub fn decompress(frames: &[u8]) -> Option<Vec<u8>> {
    let is_one = zstd_safe::find_frame_compressed_size(frames).ok()? == frames.len();
    let size = zstd_safe::get_frame_content_size(frames).ok()?;
    if let Some(size) = size.filter(|size| is_one && *size <= TRUSTED_SIZE) {
        let bytes =
            DECOMPRESSOR.with_borrow_mut(|context| context.decompress(frames, size as usize));
        return bytes.ok().filter(|bytes| !bytes.is_empty());
    }
    let mut bytes = Vec::new();
    let mut stream = zstd::Decoder::with_buffer(frames).ok()?.take(EVIDENCE_FILE_BYTES + 1);
    stream
        .read_to_end(&mut bytes)
        .ok()
        .filter(|size| *size as u64 <= EVIDENCE_FILE_BYTES)
        .map(|_| bytes)
}
