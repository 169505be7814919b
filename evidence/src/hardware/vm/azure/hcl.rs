//! The paravisor's report, as the vTPM keeps it.

use crate::envelope::SignatureError;
use crate::hardware::cursor::Cursor;
use crate::hardware::vm::{Cpu, snp};

const TD_REPORT_BYTES: usize = 1024;
const SHA256: u32 = 1;

/// The parts of an HCL report.
pub struct HclReport<'a> {
    /// Which kind of report it holds.
    pub cpu: Cpu,
    /// An SNP report, or a TD report, which only its own host can turn into a quote.
    pub report: &'a [u8],
    /// The JSON whose digest is the report's data.
    pub claims: &'a [u8],
}

impl<'a> HclReport<'a> {
    /// Parses the content of the vTPM's NV index 0x01400001.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, SignatureError> {
        let mut cursor = Cursor::new(bytes);
        if !cursor.take(32, "the HCL report's header")?.starts_with(b"HCLA") {
            return Err("the HCL report does not start with `HCLA`".into());
        }
        let report = cursor.take(snp::REPORT_BYTES, "the CPU's report")?;
        cursor.take(8, "the size and version of the claims")?;
        let (cpu, report) = match cursor.u32_le("the report's type")? {
            2 => (Cpu::Snp, report),
            4 => (Cpu::Tdx, report.get(..TD_REPORT_BYTES).unwrap_or_default()),
            other => {
                return Err(SignatureError::Unsupported(format!("an HCL report of type {other}")));
            }
        };
        if cursor.u32_le("the hash's type")? != SHA256 {
            return Err(SignatureError::Unsupported(
                "an HCL report whose hash is not SHA-256".to_owned(),
            ));
        }
        Ok(Self { cpu, report, claims: cursor.sized_u32_le("the claims")? })
    }
}
