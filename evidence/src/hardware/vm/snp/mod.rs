//! AMD SEV-SNP.

mod appraisal;
mod report;
mod tcb;

pub use appraisal::Details;
pub(super) use appraisal::{appraise, cpu_id, needs};
pub(super) use report::REPORT_BYTES;
pub use report::SigningKeyKind;
pub use tcb::Generation;
