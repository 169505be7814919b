//! The gate, as a process that is called, killed and obeyed.

mod agreement;
pub(crate) mod control_plane;
pub(crate) mod database;
mod durability;
mod kubernetes;
pub(crate) mod live;
mod series;
mod service;
mod slurm;
pub(crate) mod slurm_cluster;
mod summary;
