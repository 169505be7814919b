//! Zstandard frames with a checksum, so that damage is found when they are read.

use std::cell::RefCell;
use std::io::{self, Read};

use poolproof_evidence::bounds::EVIDENCE_FILE_BYTES;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{self, CCtx, CDict, CParameter, DCtx, DDict};

/// A frame that says it is larger is read as a stream, so that a wrong size allocates nothing.
const TRUSTED_SIZE: u64 = 4 << 20;

const DICTIONARY_BYTES: usize = 32 << 10;
thread_local! {
    // Setting up a context costs more than compressing one document.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// Compresses at a level from 1, the fastest, to 19.
pub fn compress(bytes: &[u8], level: i32) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(level)?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    compressor.compress(bytes)
}

/// The content of one or more frames. `None` if they are damaged.
pub fn decompress(frames: &[u8]) -> Option<Vec<u8>> {
    let is_one = zstd_safe::find_frame_compressed_size(frames).ok()? == frames.len();
    let size = zstd_safe::get_frame_content_size(frames).ok()?;
    if let Some(size) = size.filter(|size| is_one && *size <= TRUSTED_SIZE) {
        let mut bytes = Vec::with_capacity(size as usize);
        let size = DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut bytes, frames));
        return size.ok().filter(|size| *size > 0).map(|_| bytes);
    }
    let mut bytes = Vec::new();
    let mut stream = zstd::Decoder::with_buffer(frames).ok()?.take(EVIDENCE_FILE_BYTES + 1);
    stream
        .read_to_end(&mut bytes)
        .ok()
        .filter(|size| *size as u64 <= EVIDENCE_FILE_BYTES)
        .map(|_| bytes)
}

/// Compresses small texts that resemble a model, for keeping in memory. It adds no checksum.
pub struct Dictionary(CDict<'static>, DDict<'static>);

impl Dictionary {
    pub fn new(model: &[u8]) -> Self {
        // The space keeps it from being read as a dictionary in Zstandard's own format.
        let model = [b" ", model.get(..DICTIONARY_BYTES).unwrap_or(model)].concat();
        Self(CDict::create(&model, 1), DDict::create(&model))
    }

    pub fn compress(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut frame = Vec::with_capacity(zstd_safe::compress_bound(bytes.len()));
        let size = COMPRESSOR
            .with_borrow_mut(|context| context.compress_using_cdict(&mut frame, bytes, &self.0));
        size.ok().map(|_| frame)
    }

    /// Takes only what [`Self::compress`] gave.
    pub fn decompress(&self, frame: &[u8]) -> Option<Vec<u8>> {
        let size = zstd_safe::get_frame_content_size(frame).ok()??;
        let mut bytes = Vec::with_capacity(usize::try_from(size).ok()?);
        let size = DECOMPRESSOR
            .with_borrow_mut(|context| context.decompress_using_ddict(&mut bytes, frame, &self.1));
        size.ok().map(|_| bytes)
    }
}
