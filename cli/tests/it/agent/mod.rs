//! Agents on stand-in hosts, and what the gate does with them.

mod clearing;
mod collecting;
mod enrolment;
mod incidents;
mod kubelet;
mod month;
mod pool;
mod probes;
mod schedulers;
mod standalone;
mod tpm;
