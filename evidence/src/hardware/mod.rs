//! Appraises GPU reports, TPM quotes and the reports of confidential VMs. All input here is untrusted.
//!
//! An appraisal establishes what a chip signed. The engine's facts check that the chip belongs to
//! the node, and that it signed that node's nonce.

mod check;
mod cursor;
mod ids;
pub mod nvidia;
mod references;
pub mod tpm;
pub mod vm;

pub use check::{Check, Status};
pub use ids::{ChipId, HexBytes, Nonce};
pub use references::{Reference, References};
