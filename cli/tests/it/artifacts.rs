//! Signed images, models and provenance.
