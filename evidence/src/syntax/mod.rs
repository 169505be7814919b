//! Plain syntax that every stage shares: text encodings, JSON, YAML, host lists and digests.

mod blob;
pub mod cedar;
mod defect;
mod digest;
pub mod hostlist;
pub mod json;
mod problem;
pub mod text;
pub mod time;
pub mod wording;
pub mod yaml;

pub use blob::Blob;
pub use defect::Defect;
pub use digest::Digest;
pub use problem::{Excerpt, Fix, Problem, Problems, SourceFile};
