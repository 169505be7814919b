//! OpenSSF model signatures: a signed list of a folder's files, or of pieces of them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{ArtifactSignature, Claim, PieceHasher};
use crate::envelope::SignatureError;
use crate::syntax::wording::quoted;
use crate::syntax::{Digest, json};

/// The paths that model-signing omits without recording it.
const ALWAYS_IGNORED: [&str; 4] = [".git", ".gitattributes", ".github", ".gitignore"];
/// The path under which a single-file model is signed.
const ITSELF: &str = ".";

#[derive(Deserialize)]
struct Predicate {
    resources: Vec<Resource>,
    serialization: Serialization,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    digest: String,
}

#[derive(Deserialize)]
struct Serialization {
    method: String,
    hash_type: String,
    #[serde(default)]
    allow_symlinks: bool,
    #[serde(default)]
    ignore_paths: Vec<String>,
}

/// The files that a model's signer listed.
#[derive(Debug)]
pub struct Manifest {
    digest: Digest,
    hasher: PieceHasher,
    is_sharded: bool,
    allows_links: bool,
    ignored: Vec<String>,
    files: BTreeMap<String, Vec<Piece>>,
}

/// A file or a shard of one, with its signed digest.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The file's path within the model.
    pub path: String,
    /// The byte range within the file.
    pub bytes: Range<u64>,
    /// The signed digest of that range.
    pub digest: Vec<u8>,
}

/// A directory entry in a model's folder, other than a subfolder.
#[derive(Debug)]
pub struct Entry {
    /// Its path relative to the model's folder, separated by `/`.
    pub path: String,
    /// Its type and size.
    pub found: EntryType,
}

/// The type of an [`Entry`].
#[derive(Clone, Copy, Debug)]
pub enum EntryType {
    /// A regular file.
    File {
        /// Its size in bytes.
        size: u64,
    },
    /// A link to a file inside the folder.
    Link {
        /// The target's size in bytes.
        size: u64,
    },
    /// Something that cannot be verified.
    Unusable(Fault),
}

/// What is wrong with one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// Its content differs from what was signed.
    Changed,
    /// It is signed, but absent.
    Missing,
    /// It is present, but not signed.
    Extra,
    /// It is a link, and the signature does not allow links.
    Link,
    /// It is a link whose target is outside the folder, or missing.
    LinkLeaves,
    /// It is not a regular file, or its name is not UTF-8.
    NotAFile,
}

/// The result of comparing names and sizes with a manifest, before any hashing.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The faults found so far, by path.
    pub faults: BTreeMap<String, Fault>,
    /// Unsigned files that are ignored.
    pub unchecked: Vec<String>,
    /// The pieces that still need hashing.
    pub pieces: Vec<Piece>,
}

impl Manifest {
    /// Reads the list of files from a verified model signature.
    pub fn of(artifact_signature: &ArtifactSignature) -> Result<Self, SignatureError> {
        let statement = artifact_signature.payload.statement.as_ref();
        let predicate = statement.and_then(|statement| statement.predicate.as_ref());
        let predicate = predicate.filter(|_| artifact_signature.claim == Claim::Model);
        let predicate = predicate.ok_or_else(|| {
            format!("it is {}, and lists no model's files", artifact_signature.claim)
        })?;
        let Predicate { resources, serialization } = json::typed(predicate)?;
        let is_sharded = match serialization.method.as_str() {
            "files" => false,
            "shards" => true,
            other => {
                return Err(SignatureError::Unsupported(format!("the method {}", quoted(other))));
            }
        };
        let hasher = PieceHasher::named(&serialization.hash_type)?;

        let mut files = BTreeMap::<_, Vec<Piece>>::new();
        let mut joined = Vec::new();
        for resource in &resources {
            let piece = Piece::read(resource, is_sharded)?;
            if piece.digest.len() != hasher.length() {
                return Err(format!(
                    "the `digest` of {} has the wrong length",
                    quoted(&piece.path)
                )
                .into());
            }
            joined.extend(&piece.digest);
            let pieces = files.entry(piece.path.clone()).or_default();
            // A gap between shards would be bytes that nobody signed.
            if piece.bytes.start != pieces.last().map_or(0, |last| last.bytes.end) {
                let name = quoted(&resource.name);
                return Err(format!("the resource {name} is repeated, or leaves a gap").into());
            }
            pieces.push(piece);
        }
        let digest = Digest::of(&joined);
        if files.is_empty() {
            return Err("its `resources` list no file".into());
        }
        if artifact_signature.payload.subjects.len() != 1
            || !artifact_signature.subjects().eq([digest])
        {
            return Err("its `subject` is not the digest of its `resources`".into());
        }
        let mut ignored = serialization.ignore_paths;
        ignored.extend(ALWAYS_IGNORED.map(str::to_owned));
        let allows_links = serialization.allow_symlinks;
        Ok(Self { digest, hasher, is_sharded, allows_links, ignored, files })
    }

    /// Whether model-signing leaves out a path unless it is told otherwise.
    pub fn ignores_by_default(path: &str) -> bool {
        ALWAYS_IGNORED.into_iter().chain(["model.sig"]).any(|ignored| is_within(path, ignored))
    }

    /// The digest by which a workload names the model.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// A new hasher for the algorithm that the model was signed with.
    pub fn hasher(&self) -> PieceHasher {
        self.hasher.clone()
    }

    /// Ignores a path and everything under it, except signed files.
    pub fn ignore(&mut self, path: String) {
        self.ignored.push(path);
    }

    /// Whether a file or folder is ignored, and nothing at or under it is signed.
    pub fn ignores(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        let next_signed = self.files.range(folder.clone()..).next();
        self.ignored.iter().any(|ignored| is_within(path, ignored.trim_end_matches('/')))
            && !self.files.contains_key(path)
            && !next_signed.is_some_and(|(signed, _)| signed.starts_with(&folder))
    }

    /// The path under which a single-file model called `name` was signed.
    pub fn single_file_path<'a>(&self, name: &'a str) -> &'a str {
        if self.files.contains_key(ITSELF) { ITSELF } else { name }
    }

    /// Compares a folder's entries with the manifest by name and size.
    pub fn compare(&self, entries: Vec<Entry>) -> Comparison {
        let missing = self.files.keys().map(|path| (path.clone(), Fault::Missing));
        let mut comparison = Comparison { faults: missing.collect(), ..Comparison::default() };
        for Entry { path, found } in entries {
            comparison.faults.remove(&path);
            match self.pieces_of(&path, found) {
                Ok(pieces) if pieces.is_empty() => comparison.unchecked.push(path),
                Ok(pieces) => comparison.pieces.extend(pieces),
                Err(fault) => drop(comparison.faults.insert(path, fault)),
            }
        }
        comparison.unchecked.sort();
        comparison
    }

    fn pieces_of(&self, path: &str, found: EntryType) -> Result<Vec<Piece>, Fault> {
        let size = match found {
            _ if self.ignores(path) => return Ok(Vec::new()),
            EntryType::Unusable(fault) => return Err(fault),
            EntryType::Link { .. } if !self.allows_links => return Err(Fault::Link),
            EntryType::File { size } | EntryType::Link { size } => size,
        };
        match self.files.get(path).map(Vec::as_slice) {
            // An empty file has no shard, so its signer could not list it.
            None if self.is_sharded && size == 0 => Ok(Vec::new()),
            None => Err(Fault::Extra),
            Some([whole]) if !self.is_sharded => {
                Ok(vec![Piece { bytes: 0..size, ..whole.clone() }])
            }
            Some(shards @ [.., last]) if last.bytes.end == size => Ok(shards.to_vec()),
            Some(_) => Err(Fault::Changed),
        }
    }
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Piece {
    fn read(resource: &Resource, is_sharded: bool) -> Result<Self, String> {
        let name = quoted(&resource.name);
        let shard = || {
            let (rest, end) = resource.name.rsplit_once(':')?;
            let (path, start) = rest.rsplit_once(':')?;
            let bytes: Range<u64> = start.parse().ok()?..end.parse().ok()?;
            (!bytes.is_empty()).then_some((path, bytes))
        };
        let (path, bytes) = if is_sharded {
            shard().ok_or_else(|| format!("the resource {name} is not `PATH:START:END`"))?
        } else {
            (resource.name.as_str(), 0..u64::MAX)
        };
        if path != ITSELF && path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(format!("the resource {name} is not a path inside the model's folder"));
        }
        let digest = hex::decode(&resource.digest)
            .map_err(|_| format!("the `digest` of {name} is not hex"))?;
        Ok(Self { path: path.to_owned(), bytes, digest })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Changed => "has changed since it was signed",
            Self::Missing => "is signed, and missing",
            Self::Extra => "is extra: it is not signed",
            Self::Link => "is a link, which the signature does not allow",
            Self::LinkLeaves => {
                "is a link to no file inside the folder; copy the model with `cp -rL`"
            }
            Self::NotAFile => "is not a regular file with a UTF-8 name",
        })
    }
}
