//! TPM quotes and logs.
