//! Readers for the tools that run on a GPU node.

use crate::reader::Reader;

pub(crate) const READERS: &[Reader] = &[];
