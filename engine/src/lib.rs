//! Decides whether a GPU pool may host a workload, from signed evidence and Cedar rules.

pub mod bounds;
pub mod evidence;
pub mod syntax;
