//! Maximum sizes of input. Anything larger is rejected before it is processed.

use jiff::SignedDuration;

const MIB: u64 = 1024 * 1024;

/// The size of one envelope or bundle.
pub const ENVELOPE_BYTES: u64 = 64 * MIB;
/// The size of one file of envelopes.
pub const EVIDENCE_FILE_BYTES: u64 = 1024 * MIB;
/// The size of one tool's output.
pub const TOOL_OUTPUT_BYTES: u64 = 4096 * MIB;
/// The size of one table of series. Parsing it takes about ten times as much memory.
pub const TABLE_BYTES: u64 = 256 * MIB;
/// The size of one policy, key or certificate file.
pub const POLICY_FILE_BYTES: u64 = MIB;
/// The size of one rule with its comments. Parsing it can take 700 times as much memory.
pub const RULE_BYTES: usize = 64 * 1024;
/// The size of an SNP report or a TDX quote. The kernel gives no larger one.
pub const VM_REPORT_BYTES: usize = 32 * 1024;
/// The size of one file of `references/`, as its vendor serves it.
pub const REFERENCE_BYTES: u64 = 2 * MIB;
/// The size of a site's configuration.
pub const CONFIG_BYTES: u64 = 8 * MIB;
/// The unpacked size of a workbook.
pub const WORKBOOK_BYTES: u64 = 64 * MIB;
/// The unpacked size of a pack.
pub const PACK_BYTES: u64 = 4096 * MIB;
/// The depth of JSON, YAML, XML and Cedar.
pub const NESTING: usize = 64;
/// Signatures on one envelope.
pub(crate) const SIGNATURES: usize = 16;
/// Certificates in one chain.
pub(crate) const CERTIFICATES: usize = 8;
/// Manifests, and signatures, in one saved image.
pub(crate) const LAYOUT_ENTRIES: usize = 1024;
/// The size of a saved image's manifests and signatures together.
pub(crate) const LAYOUT_BYTES: u64 = 256 * MIB;
/// Names that one host list may expand to.
pub(crate) const HOSTS: usize = 1_000_000;
/// Nodes that a site's pools list by name. Each is evaluated, even with no evidence.
pub const LISTED_NODES: usize = 200_000;
/// Windows in one series.
pub const WINDOWS: usize = 100_000;
/// How far a signer's clock may run ahead of ours.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);
