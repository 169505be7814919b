//! The gate, as a process that is called, killed and obeyed.

mod agreement;
mod control_plane;
mod daemon;
mod durability;
mod kubernetes;
mod live;
mod service;
mod slurm;
