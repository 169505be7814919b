//! Readers for the schedulers' views of who holds what, and how it is shared.

use crate::reader::Reader;

pub(crate) const READERS: &[Reader] = &[];
