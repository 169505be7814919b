//! The site's own machinery, which is nobody's tenant.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::reading::{self, Reading, Text};
use crate::evidence::{Artifact, Scheduler, Workload};
use crate::syntax::{Problems, SourceFile, wording};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenSystem {
    presets: Vec<Text>,
    binaries: Vec<String>,
    workloads: Vec<WrittenWorkload>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenWorkload {
    namespace: String,
    service_accounts: Vec<String>,
    images: Vec<String>,
}

#[derive(Debug)]
struct Pattern {
    namespace: String,
    service_accounts: Vec<WildMatch>,
    images: Vec<WildMatch>,
}

/// Pods and host programs that may run anywhere and hold a GPU open.
#[derive(Debug, Default)]
pub(crate) struct SystemWorkloads {
    pods: Vec<Pattern>,
    binaries: BTreeSet<String>,
}

impl SystemWorkloads {
    pub(super) fn read(
        written: WrittenSystem,
        reading: &mut Reading<'_>,
    ) -> Result<Self, Problems> {
        let file = SourceFile::new("built-in system.toml", poolproof_policies::SYSTEM_PRESETS);
        let presets: BTreeMap<String, WrittenSystem> = reading::toml(&file)?;
        let mut system = Self::default();
        system.add(&written);
        for name in &written.presets {
            match presets.get(name.get_ref()) {
                Some(preset) => system.add(preset),
                None => {
                    let hint = wording::suggest(name.get_ref(), presets.keys().map(String::as_str));
                    reading.report(
                        name,
                        format!("unknown preset {}", wording::quoted(name.get_ref())),
                        hint,
                    );
                }
            }
        }
        Ok(system)
    }

    fn add(&mut self, written: &WrittenSystem) {
        let globs =
            |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        self.binaries.extend(written.binaries.iter().cloned());
        self.pods.extend(written.workloads.iter().map(|entry| Pattern {
            namespace: entry.namespace.clone(),
            service_accounts: globs(&entry.service_accounts),
            images: globs(&entry.images),
        }));
    }

    /// Whether a pod has a listed service account, and runs that account's images and no other.
    pub(crate) fn includes(&self, workload: &Workload) -> bool {
        let account = workload.service_account.as_deref().unwrap_or("default");
        let matches = |pattern: &Pattern| {
            let listed = |image: &Artifact| {
                pattern
                    .images
                    .iter()
                    .any(|glob| glob.matches(&image.name) || glob.matches(image.repository()))
            };
            pattern.namespace == workload.owner
                && pattern.service_accounts.iter().any(|glob| glob.matches(account))
                && workload.artifacts.iter().all(listed)
        };
        workload.scheduler == Scheduler::Kubernetes
            && !workload.artifacts.is_empty()
            && self.pods.iter().any(matches)
    }

    pub(super) fn binaries(&self) -> &BTreeSet<String> {
        &self.binaries
    }

    pub(crate) fn includes_binary(&self, path: &str) -> bool {
        self.binaries.contains(path)
    }
}
