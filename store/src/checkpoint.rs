//! A checkpoint: some objects of documents, and a manifest that is written last.

use std::collections::BTreeSet;

use jiff::Timestamp;
use poolproof_evidence::syntax::time::hour_of;
use poolproof_evidence::syntax::{Digest, Problem};
use serde::{Deserialize, Serialize};

use crate::frames::{NewFrame, ObjectBuilder};
use crate::{CHECKPOINTS, Cursor, Store, compress, decompress};

const VERSION: u32 = 1;
const MANIFEST: &str = ".manifest.zst";
const HOURLY: &str = "hourly";

/// What a checkpoint's name says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint {
    /// Checkpoints are ordered by this, since a clock can be wrong.
    pub number: u64,
    pub at: Timestamp,
    /// The first of each hour stays for the retention period, and the log before it is sealed.
    pub is_hourly: bool,
    /// Tells apart the checkpoints that two replicas make at once.
    pub(crate) tag: String,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// The checkpoint includes the log up to here.
    pub cursor: Cursor,
    /// The digest of each part.
    pub parts: Vec<Digest>,
}

impl Checkpoint {
    /// The complete checkpoints, oldest first.
    pub fn list(store: &mut dyn Store) -> Result<Vec<Self>, Problem> {
        let names = store.list(CHECKPOINTS)?.into_iter().filter(|name| name.ends_with(MANIFEST));
        Ok(Vec::from_iter(BTreeSet::from_iter(names.filter_map(|name| Self::of_object(&name)))))
    }

    /// The checkpoint that an object belongs to.
    pub(crate) fn of_object(name: &str) -> Option<Self> {
        let mut words = name.rsplit('/').next()?.split('.');
        let (number, at) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Self { number, at, is_hourly: words.next()? == HOURLY, tag: words.next()?.to_owned() })
    }

    /// The checkpoint that follows `earlier`, which is the result of [`Self::list`].
    pub fn after(earlier: &[Self], at: Timestamp) -> Self {
        Self {
            number: earlier.last().map_or(1, |last| last.number.saturating_add(1)),
            at: Timestamp::from_second(at.as_second() + i64::from(at.subsec_nanosecond() > 0))
                .unwrap_or(at),
            is_hourly: earlier
                .iter()
                .rfind(|other| other.is_hourly)
                .is_none_or(|last| last.hour() != hour_of(at)),
            tag: format!("{:08x}", fastrand::u32(..)),
        }
    }

    pub(crate) fn hour(&self) -> i64 {
        hour_of(self.at)
    }

    fn stem(&self) -> String {
        let (at, sort) =
            (self.at.strftime("%Y%m%dT%H%M%SZ"), if self.is_hourly { HOURLY } else { "recent" });
        format!("{CHECKPOINTS}/{:010}.{at}.{sort}.{}", self.number, self.tag)
    }

    pub fn manifest_name(&self) -> String {
        self.stem() + MANIFEST
    }

    pub fn part_name(&self, part: usize) -> String {
        format!("{}.{part:05}.jsonl.zst", self.stem())
    }

    /// The names of the parts that the store has.
    pub fn parts(&self, store: &mut dyn Store) -> Result<Vec<String>, Problem> {
        let is_part = |name: &String| name.starts_with(&self.stem()) && !name.ends_with(MANIFEST);
        Ok(store.list(CHECKPOINTS)?.into_iter().filter(is_part).collect())
    }

    /// `None` if the manifest is damaged or gone.
    pub fn manifest(&self, store: &mut dyn Store) -> Result<Option<Manifest>, Problem> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(json) = store.get(&self.manifest_name())?.as_deref().and_then(decompress) else {
            return Ok(None);
        };
        if serde_json::from_slice(&json).is_ok_and(|Versioned { version }| version > VERSION) {
            let problem =
                Problem::new(self.manifest_name(), "a later version of poolproof wrote it");
            return Err(problem.with_hint("upgrade poolproof".to_owned()));
        }
        Ok(serde_json::from_slice(&json).ok())
    }

    /// Writes the checkpoint, and returns the digest of its manifest. After an error, it removes
    /// what it wrote, so as not to fill the disk.
    pub fn write(
        &self,
        store: &mut dyn Store,
        cursor: Cursor,
        frames: impl Iterator<Item = Result<NewFrame, Problem>>,
    ) -> Result<Digest, Problem> {
        let mut manifest = Manifest { version: VERSION, cursor, parts: Vec::new() };
        let written = self.write_parts(store, &mut manifest, frames);
        if written.is_err() {
            let parts = (0..=manifest.parts.len()).map(|part| self.part_name(part));
            [self.manifest_name()]
                .into_iter()
                .chain(parts)
                .try_for_each(|name| store.delete(&name))
                .ok();
        }
        written
    }

    fn write_parts(
        &self,
        store: &mut dyn Store,
        manifest: &mut Manifest,
        frames: impl Iterator<Item = Result<NewFrame, Problem>>,
    ) -> Result<Digest, Problem> {
        let failed = |error: std::io::Error| Problem::new(self.manifest_name(), error);
        let (mut builder, mut frames) = (ObjectBuilder::default(), frames.peekable());
        while let Some(frame) = frames.next() {
            let is_done = builder.add(frame?) || frames.peek().is_none();
            if let Some(part) =
                is_done.then(|| builder.take()).transpose().map_err(failed)?.flatten()
            {
                store.put(&self.part_name(manifest.parts.len()), &part)?;
                manifest.parts.push(Digest::of(&part));
            }
        }
        let json = serde_json::to_vec(manifest).map_err(Into::into);
        let object = json.and_then(|json| compress(&json, 1)).map_err(failed)?;
        store.put(&self.manifest_name(), &object).map(|()| Digest::of(&object))
    }
}
