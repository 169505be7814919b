//! TPM 2.0 quotes, boot logs and IMA logs.
