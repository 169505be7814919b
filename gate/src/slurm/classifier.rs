//! A job's class, and what the site has it run, from what its owner cannot lower.

use std::collections::BTreeMap;

use poolproof_engine::config::{Class, Config, JobClass};
use poolproof_engine::evidence::{Artifact, ArtifactForm, Scheduler, Workload};
use serde::{Deserialize, Serialize};

use super::Job;

/// It holds all that it needs, so that the controller can use it while the gate is away.
#[derive(Serialize, Deserialize)]
pub(super) struct Classifier {
    pub(super) classes: BTreeMap<String, Class>,
    pub(super) entries: Vec<JobClass>,
}

impl Classifier {
    pub(super) fn new(config: &Config) -> Self {
        let tenants = config.tenants();
        let of_tenants = tenants.declared().filter_map(|tenant| {
            let accounts = tenants
                .owners_of(tenant, Scheduler::Slurm)
                .into_iter()
                .map(str::to_owned)
                .collect();
            let (partitions, qos, trees, images) = Default::default();
            Some(JobClass {
                accounts,
                partitions,
                qos,
                class: tenants.least_class(tenant)?,
                trees,
                images,
            })
        });
        Self {
            classes: config
                .classes()
                .iter()
                .map(|(name, class)| (name.to_owned(), class))
                .collect(),
            entries: config.gate().job_classes.iter().cloned().chain(of_tenants).collect(),
        }
    }

    /// The job's workload, with its class by name. An unknown class stays, to be refused.
    pub(super) fn classify(&self, job: &Job) -> Workload {
        let mut workload = job.workload.clone();
        let covering = self.entries.iter().filter(|entry| covers(entry, job));
        let own =
            workload.class.as_ref().map_or(Some(&Class::General), |name| self.classes.get(name));
        if let Some(own) = own {
            workload.class =
                Some(covering.clone().map(|it| it.class).fold(*own, Ord::max).name().to_owned());
        }
        // A pin that an earlier start recorded holds only while its entry still covers the job.
        for pin in self.entries.iter().flat_map(pins) {
            workload
                .artifacts
                .iter_mut()
                .filter(|it| it.name == pin.name)
                .for_each(|it| it.digest = None);
        }
        for pin in covering.flat_map(pins) {
            workload.artifacts.retain(|it| it.name != pin.name);
            workload.artifacts.push(pin);
        }
        workload
    }
}

fn covers(entry: &JobClass, job: &Job) -> bool {
    entry.accounts.iter().any(|it| it.eq_ignore_ascii_case(&job.workload.owner))
        || entry.qos.iter().any(|it| it.eq_ignore_ascii_case(&job.qos))
        || entry.partitions.iter().any(|it| job.partitions.contains(it))
}

fn pins(entry: &JobClass) -> impl Iterator<Item = Artifact> {
    let images = entry.images.iter().map(|it| (ArtifactForm::Image, it));
    let trees = entry.trees.iter().map(|it| (ArtifactForm::ReadOnlyTree, it));
    images.chain(trees).filter_map(|(form, pin)| {
        let (name, digest) = pin.rsplit_once('@')?;
        Some(Artifact {
            form,
            name: name.to_owned(),
            digest: digest.parse().ok(),
            running_digest: None,
        })
    })
}
