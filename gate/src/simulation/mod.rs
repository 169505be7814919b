//! Tests that drive the gate's parts by hand, on a clock that they set.

mod cluster;
mod migration;
mod process;
mod restarts;
mod week;
