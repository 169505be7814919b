//! From many files to one document of each kind.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_engine::envelope::Subject;
use poolproof_engine::evidence::{
    Body, Congestion, Counters, Document, Evidence, FabricSoak, ForeignPath, Header, Kind, Kinds,
    ManagementTraffic, NodeName, NodeStorage, Partition, Partitions, Probe, Qos, QosPort,
    ReadLatency, Retransmits, StorageLayout, StorageSoak, Sweep, Topology, Written,
};
use poolproof_engine::syntax::Problem;
use poolproof_engine::syntax::wording::counted;

use super::meaning::Measure;
use super::tally::Tally;
use super::{Meaning, Reader, counters, wiring};
use crate::reader::{Context, ReadError};
use crate::{Import, Imported, Stream};

/// How many series the summary describes.
const DESCRIBED: usize = 24;

/// Empty windows take room too.
const MOST_HOLES: usize = 500_000;

/// All that the files have shown so far.
#[derive(Default)]
pub(super) struct Found {
    pub(super) sweep: Sweep,
    /// All but its series, which are in `tallies`. `None` until a run names its hosts.
    pub(super) fabric_soak: Option<FabricSoak>,
    /// All but its series.
    pub(super) storage_soak: StorageSoak,
    tallies: BTreeMap<(Measure, String), Tally>,
    pub(super) readings: counters::Readings,
    pub(super) wiring: wiring::Wiring,
    pub(super) qos: Vec<QosPort>,
    pub(super) partitions: Vec<Partition>,
    pub(super) storage: BTreeMap<NodeName, NodeStorage>,
    pub(super) summary: Vec<String>,
}

impl Found {
    pub(super) fn tally(&mut self, measure: Measure, name: &str) -> &mut Tally {
        self.tallies.entry((measure, name.to_owned())).or_insert_with(|| Tally::new(measure))
    }
}

/// What the reader of one file works with.
pub(super) struct Desk<'a, 'b> {
    pub(super) context: Context<'a>,
    pub(super) meaning: &'a Meaning,
    /// The host that the operator says the file is from.
    pub(super) node: Option<NodeName>,
    pub(super) found: &'b mut Found,
    gave: BTreeMap<Kind, Option<Timestamp>>,
}

impl Desk<'_, '_> {
    /// Says that the file has something of a kind, as of a time if it tells one.
    pub(super) fn gives(&mut self, kind: Kind, at: Option<Timestamp>) {
        let latest = self.gave.entry(kind).or_default();
        *latest = at.max(*latest);
    }

    /// What tells one node's series from another's: the node's name, or else its files' folder.
    pub(super) fn origin(&self, stream: &Stream<'_>) -> String {
        let folders = stream.name.rsplit(['/', '\\']).skip(1);
        // The runbook keeps production's files in `NODE/watch/`.
        let folder = || folders.take(2).find(|it| *it != "watch").filter(|it| !it.starts_with('.'));
        let place = self.node.as_ref().map(NodeName::as_str).or_else(folder);
        place.map(|place| format!("{place} ")).unwrap_or_default()
    }

    /// Adds one sample of a series.
    pub(super) fn sample(
        &mut self,
        measure: Measure,
        name: &str,
        at: Timestamp,
        value: f64,
    ) -> Result<(), ReadError> {
        if value < 0.0 {
            return Err(ReadError::new(format!("the {measure} at {at} is negative")));
        } else if value.is_nan() {
            self.context.note("some values are not numbers, and count as not observed");
        }
        self.gives(measure.kind(), Some(at));
        self.found.tally(measure, name).add(at.as_millisecond(), value, 1);
        Ok(())
    }
}

/// One file's share in a document.
struct Contribution {
    file: String,
    at: Option<Timestamp>,
    source: Subject,
}

pub(crate) struct Gathering<'a> {
    import: &'a Import,
    meaning: &'a Meaning,
    found: Found,
    contributions: BTreeMap<Kind, Vec<Contribution>>,
    notes: Vec<String>,
    used_timezone: bool,
}

impl<'a> Gathering<'a> {
    pub(crate) fn new(import: &'a Import, meaning: &'a Meaning) -> Self {
        let (found, contributions, notes, used_timezone) = Default::default();
        Self { import, meaning, found, contributions, notes, used_timezone }
    }

    pub(crate) fn read(&mut self, mut stream: Stream<'_>, reader: &Reader) -> Result<(), Problem> {
        let Import { nodes, observed_at, timezone, .. } = self.import;
        let only_node = nodes.first().filter(|_| nodes.len() == 1);
        let mut desk = Desk {
            context: Context::new(nodes, *observed_at, timezone),
            meaning: self.meaning,
            node: stream.node.as_ref().or(only_node).cloned(),
            found: &mut self.found,
            gave: BTreeMap::new(),
        };
        let file = stream.name.clone();
        let read = (reader.read)(&mut stream, &mut desk).and_then(|()| stream.into_subject());
        let source = read.map_err(|error| error.in_file(&file))?;
        if desk.gave.is_empty() {
            let format = reader.formats.first().unwrap_or(&"");
            return Err(Problem::new(file, format!("it has nothing in the format `{format}`")));
        }
        self.used_timezone |= desk.context.used_timezone;
        self.notes.extend(desk.context.notes.iter().map(|note| format!("{file}: {note}")));
        for (kind, at) in desk.gave {
            let contribution = Contribution { file: file.clone(), at, source: source.clone() };
            self.contributions.entry(kind).or_default().push(contribution);
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, imported: &mut Imported) -> Result<(), Problem> {
        counters::derive_series(&mut self.found, self.meaning);
        self.found.tallies.retain(|_, tally| !tally.is_empty());
        let kinds = Kinds::built_in();
        for (kind, parts) in &self.contributions {
            let first_file = parts.first().map_or("", |part| &part.file);
            let header = Header {
                pool: self.import.pool.clone(),
                node: None,
                observed_at: self.time_of(kind, parts)?,
                boot_id: None,
            };
            let evidence = self.found.evidence(kind, &self.import.nodes);
            let document = evidence.and_then(|evidence| Document::new(header, evidence, &kinds));
            imported.documents.push(Written {
                document: document.map_err(|why| Problem::new(first_file, why))?,
                sources: parts.iter().map(|part| part.source.clone()).collect(),
            });
        }
        let Found { tallies, summary, .. } = &mut self.found;
        summary
            .extend(tallies.iter().take(DESCRIBED).map(|((_, name), tally)| tally.describe(name)));
        let more = tallies.len().saturating_sub(DESCRIBED);
        summary.extend((more > 0).then(|| format!("and {}", counted(more, "other measurement"))));
        imported.summary.append(summary);
        imported.notes.append(&mut self.notes);
        imported.used_timezone |= self.used_timezone;
        Ok(())
    }

    /// A test is as of its end. A listing or a sweep is only as fresh as its oldest part.
    fn time_of(&self, kind: &Kind, parts: &[Contribution]) -> Result<Timestamp, Problem> {
        let times = parts.iter().map(|part| {
            self.import.observed_at.or(part.at).ok_or_else(|| {
                Problem::new(&part.file, "it does not say when it was captured").with_hint(
                    "give --observed-at with the time, or `now` if the tool has just run"
                        .to_owned(),
                )
            })
        });
        let times = times.collect::<Result<Vec<_>, _>>()?.into_iter();
        let is_listing =
            [Sweep::KIND, Topology::KIND, Qos::KIND, Partitions::KIND, StorageLayout::KIND]
                .contains(kind);
        Ok(if is_listing { times.min() } else { times.max() }.unwrap_or_default())
    }
}

impl Found {
    fn each<T>(
        &self,
        measure: Measure,
        make: fn(&Tally, &str) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let own = self.tallies.iter().filter(|(_, tally)| tally.measure == measure);
        if own.clone().map(|(_, tally)| tally.holes()).sum::<usize>() > MOST_HOLES {
            return Err(format!(
                "its series of {measure} are nearly all holes: look for a stray time"
            ));
        }
        own.map(|((_, name), tally)| make(tally, name)).collect()
    }

    fn evidence(&mut self, kind: &Kind, nodes: &[NodeName]) -> Result<Evidence, String> {
        let values = |measure| self.each(measure, Tally::values);
        let histograms = |measure| self.each(measure, Tally::histograms);
        let is = |other: Kind| *kind == other;
        Ok(if is(FabricSoak::KIND) {
            let unnamed = || FabricSoak { hosts: nodes.to_vec(), ..FabricSoak::default() };
            FabricSoak {
                bandwidth: values(Measure::NetworkBandwidth)?,
                latency: histograms(Measure::NetworkLatency)?,
                ..self.fabric_soak.clone().unwrap_or_else(unnamed)
            }
            .into()
        } else if is(StorageSoak::KIND) {
            let mut soak = self.storage_soak.clone();
            soak.read.throughput = values(Measure::ReadThroughput)?;
            soak.write.throughput = values(Measure::WriteThroughput)?;
            soak.read.latency = histograms(Measure::ReadLatency)?;
            soak.write.latency = histograms(Measure::WriteLatency)?;
            soak.queue_depth = values(Measure::QueueDepth)?;
            soak.into()
        } else if is(Probe::KIND) {
            Probe { series: values(Measure::Probe)? }.into()
        } else if is(Retransmits::KIND) {
            Retransmits { series: values(Measure::Retransmits)? }.into()
        } else if is(Congestion::KIND) {
            Congestion { series: values(Measure::Congestion)? }.into()
        } else if is(ReadLatency::KIND) {
            ReadLatency { series: values(Measure::StorageLatency)? }.into()
        } else if is(ForeignPath::KIND) {
            ForeignPath { series: values(Measure::ForeignPath)? }.into()
        } else if is(ManagementTraffic::KIND) {
            ManagementTraffic { series: values(Measure::Management)? }.into()
        } else if is(Sweep::KIND) {
            self.sweep.clone().into()
        } else if is(Counters::KIND) {
            let ports = self.readings.ports();
            self.summary.push(counters::describe(&ports));
            Counters { ports }.into()
        } else if is(Topology::KIND) {
            let topology = self.wiring.topology();
            self.summary.push(wiring::describe(&topology));
            topology.into()
        } else if is(Qos::KIND) {
            Qos { ports: self.qos.clone() }.into()
        } else if is(Partitions::KIND) {
            Partitions { partitions: self.partitions.clone() }.into()
        } else {
            StorageLayout { nodes: self.storage.values().cloned().collect() }.into()
        })
    }
}
