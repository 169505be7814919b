//! The series of dcgm-exporter, scraped directly or queried from Prometheus.

pub(super) mod exposition;
pub(super) mod prometheus;
mod window;

const FORMAT: &str = "dcgm";

#[cfg(test)]
mod tests;
