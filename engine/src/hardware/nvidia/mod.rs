//! NVIDIA GPUs and NVSwitches.
