use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use poolproof_engine::bounds;
use poolproof_engine::envelope::{
    self, ArtifactDigests, Bundle, PublicKey, Refusal, Signed, Target,
};
use poolproof_engine::syntax::{Digest, Problem};
use serde::Serialize;

use crate::commands::Outcome;
use crate::output::{Failure, Output, Tone};

#[derive(Subcommand)]
pub(crate) enum Verify {
    /// Check that every DSSE envelope in a file is signed by a key. Nothing else is checked
    Envelope(Common),
    /// Check that a key vouches for an artifact in a Sigstore bundle. Log entries are not checked
    #[command(group(ArgGroup::new("target").required(true)))]
    Bundle {
        #[command(flatten)]
        common: Common,
        /// The artifact
        #[arg(long, value_name = "FILE", group = "target")]
        artifact: Option<PathBuf>,
        /// The artifact's digest
        #[arg(long, value_name = "ALG:HEX", group = "target")]
        digest: Option<ArtifactDigests>,
        /// Require a statement of this type
        #[arg(long, value_name = "URI")]
        predicate_type: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// The signed file; `-` is standard input
    file: PathBuf,
    /// The public key
    #[arg(long, value_name = "PUB")]
    key: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// Worst last, so that a file is as good as its worst item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Verified,
    Unsupported,
    Invalid,
}

#[derive(Serialize)]
struct Checked {
    result: Status,
    items: Vec<Item>,
    not_checked: &'static str,
}

#[derive(Serialize)]
struct Item {
    line: usize,
    result: Status,
    /// The scheme that verified, or the reason that none did.
    detail: String,
    /// The document's id, by which a site revokes it.
    id: Option<Digest>,
}

type Verification = Result<&'static str, Refusal>;

impl Verify {
    pub(super) fn run(self) -> Outcome {
        match self {
            Self::Envelope(common) => common.check(
                "what the payload says, and whether this key may say it",
                |signed, key| {
                    Ok(signed
                        .into_envelope()
                        .map_err(Refusal::Invalid)
                        .and_then(|envelope| envelope.verify(key)))
                },
            ),
            Self::Bundle { common, artifact, digest, predicate_type } => {
                common.check("log entries, timestamps and certificates", |signed, key| {
                    let bundle = match signed {
                        Signed::Bundle(bundle) => bundle,
                        Signed::Envelope(envelope) => Bundle::Attestation(envelope),
                    };
                    let verify =
                        |target: Target<'_>| bundle.verify(key, target, predicate_type.as_deref());
                    Ok(match (&artifact, &bundle) {
                        (None, _) => verify(Target::Digests(&digest.clone().unwrap_or_default())),
                        (Some(path), Bundle::Attestation(_)) => {
                            verify(Target::Digests(&hash(path)?))
                        }
                        // ring verifies whole messages only, so a plain signature needs the artifact in memory.
                        (Some(path), Bundle::Message { .. }) => verify(Target::Content(
                            &poolproof_site::read_limited(path, bounds::TOOL_OUTPUT_BYTES)?,
                        )),
                    })
                })
            }
        }
    }
}

fn hash(path: &Path) -> Result<ArtifactDigests, Problem> {
    let digests = if path.as_os_str() == "-" {
        ArtifactDigests::read(std::io::stdin())
    } else {
        File::open(path).and_then(ArtifactDigests::read)
    };
    digests.map_err(|error| Problem::new(path.display().to_string(), error.to_string()))
}

impl Common {
    fn check(
        &self,
        not_checked: &'static str,
        verify: impl Fn(Signed, &PublicKey) -> Result<Verification, Failure>,
    ) -> Outcome {
        let key = poolproof_site::read_public_key(&self.key)?;
        let file = poolproof_site::read_source(&self.file, bounds::EVIDENCE_FILE_BYTES)?;
        let mut items = Vec::new();
        for (line, text) in envelope::split(&file.text) {
            let signed = Signed::parse(text);
            let id =
                signed.clone().and_then(Signed::into_envelope).ok().map(|envelope| envelope.id());
            let (result, detail) = match signed
                .map_or_else(|why| Ok(Err(Refusal::Invalid(why))), |signed| verify(signed, &key))?
            {
                Ok(scheme) => (Status::Verified, scheme.to_owned()),
                Err(Refusal::Unsupported(what)) => (Status::Unsupported, what),
                Err(Refusal::Invalid(why)) => (Status::Invalid, why),
            };
            items.push(Item { line, result, detail, id });
        }
        let result = items
            .iter()
            .map(|item| item.result)
            .max()
            .ok_or_else(|| Problem::new(&file.name, "it is empty"))?;
        let checked = Checked { result, items, not_checked };
        self.output.show(&checked, |page| {
            for item in &checked.items {
                match item.result {
                    Status::Verified => page.styled(Tone::Good, "verified"),
                    Status::Unsupported => page.styled(Tone::Bad, "unsupported"),
                    Status::Invalid => page.styled(Tone::Bad, "invalid"),
                };
                let id = item
                    .id
                    .filter(|_| item.result == Status::Verified)
                    .map(|id| format!(", document {id}"));
                page.line(&format!(
                    "  {}:{}: {}{}",
                    file.name,
                    item.line,
                    item.detail,
                    id.unwrap_or_default()
                ));
            }
            if result == Status::Verified {
                page.styled(Tone::Faint, &format!("Not checked: {not_checked}.")).line("");
            }
        })?;
        Ok((result == Status::Verified).into())
    }
}
