//! Taking from a site all that one pool's verdict rests on, and nothing of its other pools.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use jiff::Timestamp;
use poolproof_engine::bounds::{EVIDENCE_FILE_BYTES, POLICY_FILE_BYTES};
use poolproof_engine::config::{Config, Mode, Pool};
use poolproof_engine::envelope::{self, Signed};
use poolproof_engine::evidence::{NameOf, PoolName};
use poolproof_engine::policy::Sources;
use poolproof_engine::syntax::{Digest, Problem, Problems, text};
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::{EvidenceSet, Verified};
use serde::Serialize;
use toml::{Table, Value};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use super::{BUILT_IN, Contents, Files, KINDS, LIMITS, RULES};
use crate::evidence::{ARTIFACTS_FOLDER, EVIDENCE_FOLDER};
use crate::{CONFIG_FILE, REFERENCES_FOLDER, SiteFiles, files, settings};

/// Above this, a file of an image is a layer, which no verdict reads.
const LARGEST_COPY: u64 = 16 << 20;

/// The names that whoever gets a pack can read.
#[derive(Default, Serialize)]
pub struct Disclosure(pub BTreeMap<NameOf, BTreeSet<String>>);

impl Disclosure {
    fn add(&mut self, of: NameOf, name: &str) {
        self.0.entry(of).or_default().insert(name.to_owned());
    }
}

impl Contents {
    /// `engine` and `evidence` are those of the site with these files, as of `at`.
    pub fn gather(
        site_files: &SiteFiles,
        engine: &Engine,
        evidence: &EvidenceSet,
        pool: &PoolName,
        at: Timestamp,
    ) -> Result<(Self, Disclosure), Problems> {
        let folder = &site_files.folder;
        let settings =
            engine.config().pool(pool).map_err(|why| Problem::new(&site_files.config.name, why))?;
        // A reader looks back for as long as the built-in holds say.
        let looks_less_far =
            settings.relaxations.iter().any(|it| it.setting.ends_with("_hold_hours"));
        let spent = if looks_less_far { HashSet::new() } else { engine.spent(evidence, at) };
        let documents: Vec<_> =
            evidence.of_pool(pool).filter(|it| !spent.contains(&it.id())).collect();

        let mut disclosure = Disclosure::default();
        for evidence in documents.iter().filter_map(|it| it.evidence()) {
            evidence.names(&mut |name| disclosure.add(name.of, name.text));
        }
        let mut files = signed_files(folder, &documents)?;
        if evidence.gpu_reports(pool).next().is_some() {
            copy(folder, REFERENCES_FOLDER, &mut files)?;
        }
        add_rules(&site_files.sources, &mut files);
        let mut config = settings::parse(&site_files.config)?;
        narrow(&mut config, engine.config(), settings, &mut disclosure);
        add_keys(folder, &mut config, &mut files)?;
        files.insert(CONFIG_FILE.to_owned(), config.to_string().into_bytes());
        Ok((Self { pool: pool.clone(), at, files }, disclosure))
    }
}

/// A file of evidence may hold other pools' too, so documents are taken one by one.
fn signed_files(folder: &Path, documents: &[&Verified]) -> Result<Files, Problem> {
    let (mut files, mut sources) =
        (Files::new(), BTreeMap::<&str, BTreeMap<Digest, &Verified>>::new());
    for document in documents {
        sources.entry(document.source().0).or_default().insert(document.id(), document);
    }
    let mut taken = HashSet::new();
    for (source, wanted) in sources {
        if source.starts_with(ARTIFACTS_FOLDER) {
            // The source of an image's signature is named after the image's folder.
            let existing = Path::new(source).ancestors().find(|path| folder.join(path).exists());
            copy(folder, &existing.map_or(source.into(), Path::to_string_lossy), &mut files)?;
            continue;
        }
        let bytes = files::read_limited(&folder.join(source), EVIDENCE_FILE_BYTES)?;
        for (_, item) in envelope::items(&text::decode(&bytes)) {
            let id = Signed::parse(item).and_then(Signed::into_envelope).map(|it| it.id());
            let Some(document) =
                id.ok().and_then(|id| wanted.get(&id)).filter(|it| taken.insert(it.id()))
            else {
                continue;
            };
            let place = document
                .header()
                .node
                .as_ref()
                .map_or("pool".to_owned(), |node| format!("nodes/{node}"));
            let file = files.entry(format!("{EVIDENCE_FOLDER}/{place}.jsonl")).or_default();
            file.extend(item.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')).chain(*b"\n"));
        }
    }
    Ok(files)
}

fn copy(folder: &Path, part: &str, files: &mut Files) -> Result<(), Problem> {
    let entries = WalkDir::new(folder.join(part)).follow_links(true).into_iter().flatten();
    for entry in
        entries.filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_COPY))
    {
        let name = files::name_of(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
        files.insert(
            name.replace([':', '\\'], "_"),
            files::read_limited(entry.path(), LARGEST_COPY)?,
        );
    }
    Ok(())
}

fn add_rules(own: &Sources, files: &mut Files) {
    for (folder, sources) in [(RULES, &own.rules), (LIMITS, &own.limits), (KINDS, &own.kinds)] {
        for (number, file) in sources.iter().enumerate() {
            let name = file.name.rsplit('/').next().unwrap_or_default().replace([':', '\\'], "_");
            files.insert(format!("{folder}{number:03}/{name}"), file.text.clone().into_bytes());
        }
    }
    let built_in = Sources::built_in();
    for file in [built_in.rules, built_in.limits, built_in.tables].concat() {
        files.insert(file.name.replace("built-in ", BUILT_IN), file.text.into_bytes());
    }
}

fn narrow(config: &mut Table, parsed: &Config, pool: &Pool, disclosure: &mut Disclosure) {
    let name = pool.name.as_str();
    config.retain(|key, _| !["gate", "callers", "slurm", "incidents", "prometheus"].contains(&key));
    if let Some(pools) = settings::table(config, "pools") {
        pools.retain(|other, _| other == name);
        let unenforced = settings::table(pools, name).filter(|_| pool.mode != Mode::Enforce);
        unenforced.map(|it| it.insert("mode".into(), pool.mode.name().into()));
    }
    for list in settings::KEYHOLDERS {
        settings::retain_entries(config, list, |entry| {
            let covers = settings::texts(entry, "pools")
                .any(|pattern| WildMatch::new(pattern).matches(name));
            entry.insert("pools".into(), vec![name].into());
            covers && signs_for(entry, parsed, pool)
        });
    }
    let mut present = disclosure.0.get(&NameOf::Tenant).cloned().unwrap_or_default();
    present.extend(pool.dedicated_to.iter().map(ToString::to_string));
    present.iter().for_each(|it| disclosure.add(NameOf::Tenant, it));
    if let Some(system) = settings::table(config, "system") {
        settings::retain_entries(system, "workloads", |entry| {
            settings::texts(entry, "namespace").any(|it| present.contains(it))
        });
    }
    let Some(tenants) = settings::table(config, "tenants") else { return };
    tenants.retain(|tenant, entry| {
        let owners = entry.as_table().into_iter().flat_map(|it| {
            settings::texts(it, "namespaces").chain(settings::texts(it, "accounts"))
        });
        let names: Vec<&str> = owners.chain([tenant]).collect();
        let is_present = names.iter().any(|name| present.contains(*name));
        names.iter().filter(|_| is_present).for_each(|name| disclosure.add(NameOf::Tenant, name));
        is_present
    });
}

/// A fleet can have an entry for each node.
fn signs_for(entry: &Table, config: &Config, pool: &Pool) -> bool {
    let is_meant = |name: &str| settings::texts(entry, "name").any(|it| it == name);
    let nodes = entry
        .contains_key("nodes")
        .then(|| config.signers().find(|it| is_meant(&it.name))?.nodes.as_ref())
        .flatten();
    nodes.is_none_or(|nodes| nodes.overlap(&pool.nodes).is_some())
}

/// Copies each file that the configuration names, and names the copy instead.
fn add_keys(folder: &Path, config: &mut Table, files: &mut Files) -> Result<(), Problem> {
    let tables = config.iter_mut().flat_map(|(key, value)| match (key.as_str(), value) {
        ("pools", Value::Table(pools)) => pools.iter_mut().map(|(_, pool)| pool).collect(),
        (_, Value::Array(entries)) => entries.iter_mut().collect(),
        ("revoked", revoked) => vec![revoked],
        _ => Vec::new(),
    });
    for path in tables
        .filter_map(Value::as_table_mut)
        .flat_map(settings::paths)
        .filter(|it| !it.starts_with("sha256:"))
    {
        let file = files::read_source(&folder.join(&*path), POLICY_FILE_BYTES)?;
        if file.text.contains("PRIVATE KEY") {
            return Err(Problem::new(
                file.name,
                "it holds a private key, and would go into the pack",
            )
            .with_hint("keep that in a file of its own".to_owned()));
        }
        *path = format!("keys/{:.16}.pem", Digest::of(file.text.as_bytes()).hex());
        files.insert(path.clone(), file.text.into_bytes());
    }
    Ok(())
}
