//! Intel TDX. `dcap-qvl` decides whether a quote is valid under its collateral.

mod appraisal;
mod quote;
mod tcb;

pub use appraisal::Details;
pub(super) use appraisal::{appraise, cpu_id, needs};
