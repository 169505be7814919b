//! Typed evidence. Documents hold observations, never conclusions such as "passed".
//!
//! `None` means that a value could not be collected, and an empty list that nothing was found.
//! Facts never confuse the two.

mod advisories;
mod approvals;
mod assignment;
mod attestation;
mod clearing;
mod custom;

mod devices;
mod document;
mod driver;
mod enrolment;
mod error;
mod fabric;
mod fabric_tests;
mod history;
mod identity;
mod kind;
mod membership;
mod monitoring;
mod names;
mod naming;
mod provider;
mod record;
mod registry;
mod series;
mod sharing;
mod signatures;
mod storage;
mod telemetry;
mod tpm;
mod unseen;
mod unsigned;
mod upkeep;
mod vm;
mod workload;

pub use advisories::*;
pub use approvals::*;
pub use assignment::*;
pub use attestation::*;
pub use clearing::*;
pub use custom::{Custom, Field, FieldForm};
pub use devices::*;
pub use document::{Document, Header};
pub use driver::*;
pub use enrolment::*;
pub use error::DocumentError;
pub use fabric::*;
pub use fabric_tests::*;
pub use history::*;
pub use identity::*;
pub use kind::{Basis, Body, Kind, KindSpec, Origin, Scope};
pub use membership::*;
pub use monitoring::*;
pub use names::{
    GpuId, NodeName, NvlinkPartition, ParameterValue, PciAddress, PoolName, Tenant, Version,
    WorkloadId,
};
pub use naming::{Name, NameOf};
pub use provider::*;
pub use record::Record;
pub use registry::{Evidence, Kinds, Registered};
pub use series::{Histogram, Series};
pub use sharing::*;
pub use signatures::ImageSignatures;
pub use storage::*;
pub use telemetry::*;
pub use tpm::*;
pub use unseen::Unseen;
pub use unsigned::UnsignedDocument;
pub use upkeep::*;
pub use vm::*;
pub use workload::*;
