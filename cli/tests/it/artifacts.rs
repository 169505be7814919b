//! Signed images, models and provenance.

mod bundles;
mod images;
mod live;
mod models;
mod publishers;
pub(crate) mod samples;
mod sigstore;
pub(crate) mod studio;
