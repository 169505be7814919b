//! NVIDIA's reports, and what binds a chip to a node.
