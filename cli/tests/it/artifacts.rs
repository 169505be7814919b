//! Signed images, models and provenance.

mod bundles;
mod images;
mod live;
mod models;
mod publishers;
mod sigstore;
mod studio;
