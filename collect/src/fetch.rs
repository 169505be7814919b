//! Fetching NVIDIA's manifests and OCSP replies.
