//! TPM 2.0 quotes, and the logs that explain them.

mod appraisal;
mod bank;
mod boot_log;
mod der;
mod enrolment;
mod ima;
mod key;
mod pcrs;
mod quote;
mod signature;

pub use appraisal::{Appraisal, Attested, Replay};
pub(crate) use appraisal::{Material, appraise};
pub use bank::Bank;
pub(super) use boot_log::logged_events;
pub(super) use der::rsa_key_info;
pub use enrolment::{EndorsementKey, TpmKeys};
pub use ima::{FileHash, MeasuredFiles};
pub use pcrs::{Pcr, PcrMatch, PcrValues};
pub use quote::Quote;
