//! The properties of a kind of evidence.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Field;
use crate::bounds::CLOCK_SKEW;

/// The name of a kind of evidence, such as `driver.devices`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Kind(Cow<'static, str>);

impl Kind {
    /// The name under which missing manifests, OCSP replies and collateral are reported. They are
    /// not documents.
    pub const REFERENCES: Self = Self::named("references");

    pub(super) const fn named(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// The name of a site's own kind.
    pub fn own(name: &str) -> Self {
        Self(Cow::Owned(name.to_owned()))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The `predicateType`, unless a site's own kind names another.
    pub fn predicate_type(&self) -> String {
        format!("urn:poolproof:evidence:{self}:v1")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a document is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// A whole pool.
    Pool,
    /// One node.
    Node,
}

/// How much a document can be relied on, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A signer's declaration.
    Declared,
    /// An independent auditor's declaration.
    Audited,
    /// Read from the system by a collector.
    Measured,
    /// Signed by a key in a GPU, a TPM or a CPU. Only successful appraisal grants it.
    Hardware,
}

impl std::fmt::Display for Basis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Declared => "declared",
            Self::Audited => "audited",
            Self::Measured => "measured",
            Self::Hardware => "hardware",
        })
    }
}

/// Where documents of a kind come from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// `poolproof import` reads a tool's output. These are alternative commands, without the
    /// options for the pool, node, time and key.
    Imported(&'static [&'static str]),
    /// A person or a site's own script fills in this template and signs it.
    Template(Cow<'static, str>),
    /// Either imported with one of these commands, or written from this template.
    Either(&'static [&'static str], &'static str),
    /// `poolproof challenge` makes it.
    Issued,
    /// The gate signs it as it enrols a node.
    Enrolled,
    /// Only the agent makes it.
    Agent,
    /// The gate signs it for each checkpoint.
    Checkpoint,
    /// A gate in Kubernetes signs it from what it sees.
    Gate,
}

impl Origin {
    /// The import commands, if any.
    pub fn commands(&self) -> &'static [&'static str] {
        match self {
            Self::Imported(commands) | Self::Either(commands, _) => commands,
            Self::Template(_)
            | Self::Gate
            | Self::Issued
            | Self::Enrolled
            | Self::Agent
            | Self::Checkpoint => &[],
        }
    }

    /// The template to fill in, if any.
    pub fn template(&self) -> Option<&str> {
        match self {
            Self::Template(template) => Some(template),
            Self::Either(_, template) => Some(template),
            Self::Imported(_)
            | Self::Gate
            | Self::Issued
            | Self::Enrolled
            | Self::Agent
            | Self::Checkpoint => None,
        }
    }
}

/// The description of a kind.
#[derive(Clone, Debug)]
pub struct KindSpec {
    /// The kind's name.
    pub kind: Kind,
    /// The `predicateType` of its in-toto statements.
    pub predicate_type: String,
    /// Whether a document is about a pool or a node.
    pub scope: Scope,
    /// Every unexpired document counts, not just the newest.
    pub accumulates: bool,
    /// The default maximum age.
    pub max_age: SignedDuration,
    /// The basis of its documents, unless the signer's entry changes it.
    pub basis: Basis,
    /// How to produce a document.
    pub origin: Origin,
    /// The fields of a site's own kind. Empty for a built-in kind, which has a Rust type.
    pub fields: Vec<Field>,
}

impl KindSpec {
    /// A kind that a collector reads on one node.
    pub(super) fn measured<T: Body>(max_age_minutes: i64, origin: Origin) -> Self {
        Self {
            kind: T::KIND,
            predicate_type: T::KIND.predicate_type(),
            fields: Vec::new(),
            scope: Scope::Node,
            accumulates: false,
            max_age: SignedDuration::from_mins(max_age_minutes),
            basis: Basis::Measured,
            origin,
        }
    }

    /// A kind that a collector reads for a whole pool.
    pub(super) fn of_pool<T: Body>(max_age_minutes: i64, origin: Origin) -> Self {
        Self { scope: Scope::Pool, ..Self::measured::<T>(max_age_minutes, origin) }
    }

    /// A kind that a person states about a pool.
    pub(super) fn declared<T: Body>(max_age_days: i64, template: &'static str) -> Self {
        Self {
            kind: T::KIND,
            predicate_type: T::KIND.predicate_type(),
            fields: Vec::new(),
            scope: Scope::Pool,
            accumulates: false,
            max_age: SignedDuration::from_hours(24 * max_age_days),
            basis: Basis::Declared,
            origin: Origin::Template(template.into()),
        }
    }
}

/// The content of one kind of evidence.
pub trait Body: Serialize + DeserializeOwned + JsonSchema {
    /// The kind's name.
    const KIND: Kind;

    /// The kind's properties.
    fn spec() -> KindSpec;

    /// Checks what the types cannot, such as a GPU that is listed twice.
    fn validate(&self, _observed_at: Timestamp) -> Result<(), String> {
        Ok(())
    }

    /// When the test that it reports ended. The latest test counts, whenever it was signed.
    fn tested_at(&self) -> Option<Timestamp> {
        None
    }
}

/// Rejects a list with a duplicate, since the two entries could disagree.
pub(super) fn each_once<T: Ord + fmt::Display>(
    what: &str,
    items: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for item in items {
        if let Some(repeated) = seen.replace(item) {
            return Err(format!("{what} `{repeated}` is listed twice"));
        }
    }
    Ok(())
}

/// Refuses a document that reports something later than its own time.
pub(super) fn reject_later_than(
    observed_at: Timestamp,
    what: &str,
    times: impl IntoIterator<Item = Timestamp>,
) -> Result<(), String> {
    match times.into_iter().max() {
        Some(latest) if latest.duration_since(observed_at) > CLOCK_SKEW => {
            Err(format!("{what} at {latest} is later than `observed_at`, {observed_at}"))
        }
        _ => Ok(()),
    }
}
