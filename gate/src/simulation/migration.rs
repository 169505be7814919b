//! A store of 0.1.0 is migrated by its first checkpoint and sealing. A kill may come at any point.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use jiff::Timestamp;
use poolproof_evidence::syntax::Problem;
use poolproof_store::{Changes, Cursor, Entry, Location, SEGMENTS, Store, frames};

use super::cluster::{Cluster, hour, name};
use super::process::identity;
use crate::checkpoints::Checkpointer;

/// A store whose process is killed after some writes.
struct Killed {
    store: Box<dyn Store>,
    writes_left: Arc<AtomicI32>,
}

impl Killed {
    fn write(&mut self) -> Result<&mut dyn Store, Problem> {
        let is_alive = self.writes_left.fetch_sub(1, Ordering::Relaxed) > 0;
        if is_alive { Ok(&mut *self.store) } else { Err(Problem::new("the gate", "it was killed")) }
    }
}

impl Store for Killed {
    fn name(&self) -> String {
        self.store.name()
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    fn connect(&self) -> Box<dyn Store> {
        Box::new(Self { store: self.store.connect(), writes_left: Arc::clone(&self.writes_left) })
    }

    fn append(&mut self, lines: &[String], at: Timestamp) -> Result<(), Problem> {
        self.write()?.append(lines, at)
    }

    fn cursor(&mut self) -> Cursor {
        self.store.cursor()
    }

    fn seek(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        self.store.seek(cursor)
    }

    fn stop_at(&mut self, cursor: &Cursor) {
        self.store.stop_at(cursor);
    }

    fn read(&mut self) -> Result<Changes, Problem> {
        self.store.read()
    }

    fn fetch(&mut self, locations: &[Location]) -> Result<Vec<Vec<u8>>, Problem> {
        self.store.fetch(locations)
    }

    /// Deleting each file is a write of its own.
    fn trim(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        let Cursor::Files(files) = cursor else { return self.write()?.trim(cursor) };
        files
            .clone()
            .into_iter()
            .try_for_each(|file| self.write()?.trim(&Cursor::Files([file].into())))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        self.store.list(folder)
    }

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>, Problem> {
        self.store.get(name)
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        self.write()?.put(name, bytes)
    }

    fn delete(&mut self, name: &str) -> Result<(), Problem> {
        self.write()?.delete(name)
    }
}

fn documents(store: &mut dyn Store) -> BTreeSet<String> {
    let mut entries = Vec::new();
    for name in store.list(SEGMENTS).unwrap() {
        let object = store.get(&name).unwrap().unwrap();
        entries.extend(frames::read(&object).0.iter().flat_map(|frame| frame.entries().unwrap()));
    }
    while let Changes::Added { batch, .. } = store.read().unwrap() {
        entries.extend(batch.lines.iter().flat_map(|line| Entry::in_log(&line.bytes)));
    }
    entries.iter().map(Entry::to_line).collect()
}

#[test]
fn no_kill_loses_a_document_or_an_incident() {
    let (mut cluster, mut all) = (Cluster::new(2), BTreeSet::new());
    cluster.edit(|config| config.replace("require_chain = true", ""));
    for now in 0..4 {
        cluster.set_time(hour(now));
        cluster.nodes[0].has_intruder = now < 2;
        cluster.collect();
        // 0.1.0 had no records, and stored bare envelopes.
        let lines = Vec::from_iter(
            cluster.nodes.iter().flat_map(|node| node.spool[now as usize][..4].to_vec()),
        );
        cluster.shell().write(
            &format!("old/{}.0000.jsonl", hour(now).strftime("%FT%H")),
            lines.join("\n") + "\n",
        );
        all.extend(lines);
    }
    cluster.set_time(hour(4));

    for writes in 0.. {
        cluster.shell().run("rm -rf evidence/gate; cp -r old evidence/gate").exits(0);
        let (ingestor, writes_left) =
            (cluster.start_gate().ingestor, Arc::new(AtomicI32::new(writes)));
        ingestor.connect_through(Box::new(Killed { store: ingestor.connect(), writes_left }));
        let (mut checkpointer, mut sealer) =
            Checkpointer::new(&ingestor, identity(cluster.shell()));
        let has_finished = checkpointer.run().and_then(|()| sealer.run()).is_ok();
        drop((ingestor, checkpointer, sealer));

        for _ in 0..2 {
            let mut gate = cluster.start_gate();
            assert_eq!(gate.closed_nodes(), [name(0)], "after {writes} writes");
            gate.save();
            assert!(documents(&mut *gate.ingestor.connect()) == all, "after {writes} writes");
        }
        if has_finished {
            assert_eq!(
                (writes, &*cluster.shell().run("ls evidence/gate").out),
                (10, "checkpoints\nsegments\n")
            );
            break;
        }
    }
}
