//! Plain syntax that every stage shares: text encodings, JSON, YAML, host lists and digests.

mod digest;
pub mod hostlist;
pub mod json;
mod problem;
pub mod text;
pub mod wording;
pub mod yaml;

pub use digest::Digest;
pub use problem::{Problem, Problems, SourceFile};
