//! Attestation of confidential VMs: AMD SEV-SNP and Intel TDX, bare or behind Azure's vTPM.
//!
//! A [`VmEvidence`] is what a VM sends. Its validity depends on the time and on the vendors'
//! [`Collateral`], so each decision makes a new [`Appraisal`].

mod appraisal;
mod azure;
mod collateral;
mod event_log;
mod evidence;
mod floors;
mod measurements;
mod roots;
mod snp;
mod tdx;
mod x509;

pub use appraisal::{Appraisal, AppraisalPolicy, Claims, Details, Needs};
pub use azure::HclReport;
pub use collateral::{Collateral, Endorsement};
pub use event_log::without_padding;
pub use evidence::{Cpu, VmEvidence, Vtpm, decode_report};
pub use floors::{SnpFloor, TcbFloors, TdxException};
pub use measurements::{Measurements, Platform, Register};
pub use roots::Roots;
pub use snp::{Details as SnpDetails, Generation, SigningKeyKind};
pub use tdx::Details as TdxDetails;
pub use x509::{read_certificate_table, read_certificates};
