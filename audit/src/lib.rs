//! Procurement and audit.
//!
//! An [`Assessment`] is what a pool's evidence shows. [`questionnaire`] checks a provider's answers
//! against it, and [`report`] and [`oscal`] write it as HTML and OSCAL. [`period`] audits what the
//! gates recorded over a stretch of time.

mod assessment;
pub mod buyer;
mod changes;
mod controls;
mod heading;
pub mod oscal;
mod packed_audit;
pub mod period;
pub mod questionnaire;
pub mod report;
mod workbook;

pub use assessment::{AssessError, Assessment};
pub use changes::Changes;
pub use packed_audit::PackedAudit;
