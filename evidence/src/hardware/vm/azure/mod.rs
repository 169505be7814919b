//! Azure's confidential VMs. A paravisor owns the CPU's report, and gives the guest a vTPM.

mod appraisal;
mod hcl;
mod saved;

pub(super) use appraisal::appraise;
pub use hcl::HclReport;
