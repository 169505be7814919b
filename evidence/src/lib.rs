//! Evidence about a GPU pool: its kinds, the signatures on it, and hardware attestation.
//!
//! The types at the root describe what a document says. [`envelope`] signs documents and checks
//! their signatures, [`artifact`] does that for images and models, and [`hardware`] appraises GPU
//! reports and TPM quotes. The crate has no clock, files, network or policy: which signers to
//! trust, and what the evidence proves, is decided by `poolproof-engine`.

#![warn(missing_docs)]

pub mod artifact;
pub mod bounds;
mod class;
pub mod envelope;
pub mod hardware;
mod kinds;
mod layout;
mod slot;
mod submission;
pub mod syntax;

pub use self::class::{Class, Mode};
pub use self::kinds::*;
pub use self::layout::{GpuOrder, Holding, Layout, UnresolvedGrant};
pub use self::slot::Slot;
pub use self::submission::Submission;
pub use self::syntax::Blob;
