//! The one list of evidence kinds.

use jiff::Timestamp;
use schemars::Schema;
use serde::Serialize;
use serde_json::Value;

use super::{
    Architecture, Artifacts, Baseline, Body, Clearing, Confidential, DevTools, DevicePlugin,
    Devices, Faults, GpuAttestation, Grants, Inventory, Kind, KindSpec, Listing, MemoryPressure,
    Module, Occupancy, Owners, Parameters, Pentest, Processes, Release, Runtime, Samples, Sharing,
    SlurmConfig, Toolkit, TpmAttestation, Traffic, Waiver,
};
use crate::syntax::{json, wording};

/// A [`Body`] that is in the registry.
pub trait Registered: Body + Into<Evidence> {
    /// The content, if `evidence` is of this kind.
    fn within(evidence: &Evidence) -> Option<&Self>;
}

macro_rules! registry {
    ($($body:ident),+ $(,)?) => {
        /// The content of one document, of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Evidence {
            $($body($body),)+
        }

        $(
            impl From<$body> for Evidence {
                fn from(body: $body) -> Self {
                    Self::$body(body)
                }
            }

            impl Registered for $body {
                fn within(evidence: &Evidence) -> Option<&Self> {
                    match evidence {
                        Evidence::$body(body) => Some(body),
                        _ => None,
                    }
                }
            }
        )+

        impl Evidence {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$body(_) => $body::KIND,)+
                }
            }

            pub(super) fn validate(&self, observed_at: Timestamp) -> Result<(), String> {
                match self {
                    $(Self::$body(body) => body.validate(observed_at),)+
                }
            }
        }

        impl Kinds {
            /// The kinds that ship with poolproof.
            pub fn built_in() -> Self {
                Self { specs: vec![$($body::spec(),)+] }
            }

            pub(super) fn read_body(&self, kind: &Kind, fields: &Value) -> Result<Evidence, String> {
                $(if *kind == $body::KIND {
                    return json::typed::<$body>(fields).map(Evidence::from);
                })+
                Err(format!("unknown kind `{kind}`"))
            }

            pub(super) fn body_schema(&self, kind: &Kind) -> Option<Schema> {
                $(if *kind == $body::KIND {
                    return Some(schemars::schema_for!($body));
                })+
                None
            }
        }
    };
}

registry![
    Inventory,
    Baseline,
    Architecture,
    Pentest,
    Release,
    Waiver,
    Devices,
    Listing,
    Parameters,
    Module,
    Confidential,
    DevTools,
    Runtime,
    Toolkit,
    Occupancy,
    Grants,
    Processes,
    Owners,
    Sharing,
    DevicePlugin,
    SlurmConfig,
    Artifacts,
    Samples,
    Faults,
    MemoryPressure,
    Traffic,
    Clearing,
    GpuAttestation,
    TpmAttestation,
];

/// The kinds of evidence that a site knows.
#[derive(Clone, Debug)]
pub struct Kinds {
    specs: Vec<KindSpec>,
}

impl Kinds {
    pub fn iter(&self) -> impl Iterator<Item = &KindSpec> {
        self.specs.iter()
    }

    pub fn get(&self, name: &str) -> Option<&KindSpec> {
        self.iter().find(|spec| spec.kind.as_str() == name)
    }

    /// Like [`Self::get`], with a message that suggests a spelling.
    pub fn named(&self, name: &str) -> Result<&KindSpec, String> {
        self.get(name).ok_or_else(|| {
            let hint = wording::suggest(name, self.iter().map(|spec| spec.kind.as_str()));
            format!("unknown kind of evidence {}; {hint}", wording::quoted(name))
        })
    }

    /// The kind that a statement's `predicateType` names.
    pub fn of_predicate_type(&self, predicate_type: &str) -> Result<&KindSpec, String> {
        let name = predicate_type.strip_prefix("urn:poolproof:evidence:");
        match name.and_then(|name| name.strip_suffix(":v1")) {
            Some(name) => self.named(name),
            None => Err(format!(
                "predicate type {} is not `urn:poolproof:evidence:<kind>:v1`",
                wording::quoted(predicate_type)
            )),
        }
    }
}
