//! Folds a node's documents into a [`History`] of bounded size.
//!
//! Facts about the past read the fold of all of a node's documents. A service calls [`compact`] as
//! documents arrive, which folds the older ones once and drops them. That changes no verdict, but
//! for documents that arrive more than a minute out of order.
//!
//! How far to fold depends on the documents' own dates, so a wrong clock loses nothing.

mod breaches;
mod chain;
mod clock;
mod compaction;
mod errors;
mod fold;
mod holds;
mod records;
mod superseded;
mod uses;

use jiff::SignedDuration;
#[cfg(doc)]
use poolproof_evidence::History;

pub use self::chain::MissingRecords;
pub use self::clock::follow_clock_back;
pub use self::compaction::{compact, compact_all, drop_superseded, missing_records};
pub(crate) use self::errors::{FATAL_LINK_XIDS, is_cleared};
pub(crate) use self::holds::Past;
pub use self::holds::{HeldBreach, describe_lapse};
pub(crate) use self::records::NodeRecords;
pub use self::superseded::{buyers_start, needed_by_buyer};
pub(crate) use self::uses::mig_layout;

/// The highest `breach_hold_hours`. A history keeps incidents this long, so that a site can
/// lengthen its hold.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_hours(720);
