//! From files to documents: which node each reading is about, and when it was taken.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use poolproof_engine::bounds::CLOCK_SKEW;
use poolproof_engine::envelope::Subject;
use poolproof_engine::evidence::{
    Document, Evidence, Header, Kind, Kinds, NodeName, PoolName, Written,
};
use poolproof_engine::syntax::{Digest, Problem, hostlist, text};

use crate::reader::{About, Context, ReadError, Reading};
use crate::{Format, Meaning, Stream, merge, pool, tpm};

/// One tool's output, as it was saved.
pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    fn subject(&self) -> Subject {
        Subject::new(file_name(&self.name), Digest::of(&self.bytes))
    }
}

/// The folder that a file lay in is nobody else's business.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// What the operator says about some files.
#[derive(Clone)]
pub struct Import {
    pub format: Format,
    pub pool: PoolName,
    /// The node that a node's tool ran on, or the nodes to take from a cluster's listing.
    pub nodes: Vec<NodeName>,
    /// Takes the place of the files' own times.
    pub observed_at: Option<Timestamp>,
    /// For times that a tool prints without a zone.
    pub timezone: TimeZone,
    pub boot_id: Option<String>,
}

#[derive(Default)]
pub struct Imported {
    pub documents: Vec<Written>,
    /// What the operator should know about the files.
    pub notes: Vec<String>,
    /// What was found in a pool's files, for a person to check against them.
    pub summary: Vec<String>,
    /// Whether any time depended on [`Import::timezone`].
    pub used_timezone: bool,
}

struct Gathered<'a> {
    file: &'a str,
    observed_at: Timestamp,
    evidence: Evidence,
    sources: Vec<Subject>,
}

type Gathering<'a> = BTreeMap<(NodeName, Kind, Option<Timestamp>), Gathered<'a>>;

impl Import {
    /// Reads every file, or none: one bad file must not leave half an import behind. Those about a
    /// whole pool are read as they come, and never held.
    pub fn read_streams<'a>(
        &self,
        streams: impl IntoIterator<Item = Result<Stream<'a>, Problem>>,
        meaning: &Meaning,
    ) -> Result<Imported, Problem> {
        let (mut pooled, mut inputs) = (pool::Gathering::new(self, meaning), Vec::new());
        for stream in streams {
            let stream = stream?;
            match self.format.pool_reader_for(&stream, meaning) {
                Some(reader) => pooled.read(stream, reader)?,
                None if stream.node.is_some() || !meaning.selections.is_empty() => {
                    let why =
                        "`--as` and `NODE=` are for a pool's tests and series, and this is neither";
                    return Err(Problem::new(stream.name, why));
                }
                None => inputs.push(stream.into_input()?),
            }
        }
        let mut imported = self.read(&inputs)?;
        pooled.finish(&mut imported)?;
        Ok(imported)
    }

    /// Reads files that are about single nodes.
    pub fn read(&self, inputs: &[Input]) -> Result<Imported, Problem> {
        let mut imported = Imported::default();
        let mut gathering = Gathering::new();
        let (quote, others) = match self.format {
            Format::TPM => (inputs.iter().collect(), Vec::new()),
            Format::AUTO => tpm::separate(inputs),
            _ => (Vec::new(), inputs.iter().collect()),
        };
        for input in others {
            self.gather(&input.name, &[input], &mut gathering, &mut imported, |context| {
                let text = text::without_styling(text::decode(&input.bytes));
                (self.format.reader_for(&text)?.read)(&text, context)
            })?;
        }
        if let Some(file) = quote.iter().find(|input| tpm::is_quote(input)).or(quote.first()) {
            let attestation = tpm::read_quote(quote.iter().copied())?;
            self.gather(&file.name, &quote, &mut gathering, &mut imported, |context| {
                tpm::reading(attestation, context).map(|reading| vec![reading])
            })?;
        }
        let kinds = Kinds::built_in();
        for ((node, ..), Gathered { file, observed_at, evidence, sources }) in gathering {
            let header = Header {
                pool: self.pool.clone(),
                node: Some(node),
                observed_at,
                boot_id: self.boot_id.clone(),
            };
            let document =
                Document::new(header, evidence, &kinds).map_err(|why| Problem::new(file, why))?;
            imported.documents.push(Written { document, sources });
        }
        Ok(imported)
    }

    /// Adds what `read` finds in `inputs`, which messages call `file`.
    fn gather<'a>(
        &self,
        file: &'a str,
        inputs: &[&Input],
        gathering: &mut Gathering<'a>,
        imported: &mut Imported,
        read: impl FnOnce(&mut Context<'_>) -> Result<Vec<Reading>, ReadError>,
    ) -> Result<(), Problem> {
        let mut context = Context::new(&self.nodes, self.observed_at, &self.timezone);
        let sources: Vec<_> = inputs.iter().map(|input| input.subject()).collect();
        read(&mut context)
            .and_then(|readings| self.place(file, &sources, &readings, &mut context, gathering))
            .map_err(|error| error.in_file(file))?;
        imported.used_timezone |= context.used_timezone;
        imported.notes.extend(context.notes.iter().map(|note| format!("{file}: {note}")));
        Ok(())
    }

    fn place<'a>(
        &self,
        file: &'a str,
        sources: &[Subject],
        readings: &[Reading],
        context: &mut Context<'_>,
        gathering: &mut Gathering<'a>,
    ) -> Result<(), ReadError> {
        let mut placed = Vec::new();
        for reading in readings {
            placed.extend(
                self.nodes_of(reading, readings, context)?.into_iter().map(|node| (node, reading)),
            );
        }
        let unmentioned =
            self.nodes.iter().filter(|node| !placed.iter().any(|(known, _)| known == *node));
        let unmentioned = hostlist::compress(unmentioned.map(NodeName::as_str));
        if placed.is_empty() {
            let wanted = if unmentioned.is_empty() { "any node" } else { &unmentioned };
            return Err(ReadError::new(format!("it says nothing about {wanted}"))
                .with_hint("name the nodes with --node, as the scheduler spells them"));
        } else if !unmentioned.is_empty() {
            context.note(format!("it says nothing about {unmentioned}"));
        }

        for (node, reading) in placed {
            let (observed_at, evidence) =
                (self.time_of(reading, context)?, reading.evidence.clone());
            let kind = evidence.kind();
            match gathering.entry((
                node,
                kind.clone(),
                Some(observed_at).filter(|_| !merge::spans_time(&evidence)),
            )) {
                Entry::Vacant(entry) => drop(entry.insert(Gathered {
                    file,
                    observed_at,
                    evidence,
                    sources: sources.to_vec(),
                })),
                Entry::Occupied(mut entry) => {
                    let known = entry.get_mut();
                    if !merge::merge(&mut known.evidence, evidence) {
                        let message = format!(
                            "it and {} give different `{kind}` for the same node and time",
                            known.file
                        );
                        return Err(ReadError::new(message)
                            .with_hint("import one of them, or each with its own --node"));
                    }
                    known.observed_at = known.observed_at.max(observed_at);
                    known.sources.extend_from_slice(sources);
                }
            }
        }
        Ok(())
    }

    fn nodes_of(
        &self,
        reading: &Reading,
        all: &[Reading],
        context: &mut Context<'_>,
    ) -> Result<Vec<NodeName>, ReadError> {
        let only_host = all.iter().all(|other| other.about == reading.about);
        match (&reading.about, self.nodes.as_slice()) {
            (About::ThisNode, [_]) | (About::EveryNode, [_, ..]) => Ok(self.nodes.clone()),
            (About::ThisNode, []) => Err(ReadError::new("it does not say which node it is from")
                .with_hint("give --node NAME")),
            (About::ThisNode, _) => {
                Err(ReadError::new("it is one node's, and --node names several")
                    .with_hint("import each node's file on its own"))
            }
            (About::EveryNode, []) => {
                Err(ReadError::new("it does not say which nodes it applies to")
                    .with_hint("give --node with a host list"))
            }
            (About::Host(host), [node]) if only_host => {
                if host != node {
                    context.note(format!(
                        "it calls its host `{host}`, and is taken to be from `{node}`"
                    ));
                }
                Ok(self.nodes.clone())
            }
            (About::Node(node) | About::Host(node), []) => {
                context.note(
                    "without --node, it gives evidence for the nodes that it mentions and no \
                     others",
                );
                Ok(vec![node.clone()])
            }
            (About::Node(node) | About::Host(node), wanted) => {
                Ok(wanted.iter().filter(|name| *name == node).take(1).cloned().collect())
            }
        }
    }

    fn time_of(
        &self,
        reading: &Reading,
        context: &mut Context<'_>,
    ) -> Result<Timestamp, ReadError> {
        if let Some((given, own)) = self.observed_at.zip(reading.observed_at)
            && given.duration_since(own).abs() > CLOCK_SKEW
        {
            context.note(format!("it is dated {own}, and --observed-at makes it {given}"));
        }
        self.observed_at.or(reading.observed_at).ok_or_else(|| {
            ReadError::new("it does not say when it was captured")
                .with_hint("give --observed-at with the time, or `now` if the tool has just run")
        })
    }
}
