//! An image's name, as container runtimes read it.

use std::fmt;

const DOCKER_HUB: &str = "docker.io";

/// An image without its digest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    pub host: String,
    pub(super) repository: String,
    tag: Option<String>,
}

impl Reference {
    /// `None` for a name that no runtime would pull. The parts of any other are safe in a URL.
    pub fn parse(image: &str) -> Option<Self> {
        let tagged = image.split_once('@').map_or(image, |(name, _)| name);
        let name = poolproof_evidence::repository_of(tagged);
        let tag = tagged.strip_prefix(name)?.strip_prefix(':');
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (host, path) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((DOCKER_HUB, name));
        let host = normal_host(host);
        let is_official = host == DOCKER_HUB && !path.contains('/');
        let repository = format!("{}{path}", if is_official { "library/" } else { "" });

        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        (image.len() <= 512 && repository.split('/').chain(tag).all(is_word)).then(|| Self {
            host,
            repository,
            tag: tag.map(str::to_owned),
        })
    }

    pub(super) fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    /// The reference with the tag that a runtime would pull.
    #[must_use]
    pub fn tagged(&self) -> Self {
        Self { tag: Some(self.tag().to_owned()), ..self.clone() }
    }

    #[must_use]
    pub fn without_tag(&self) -> Self {
        Self { tag: None, ..self.clone() }
    }
}

/// Docker Hub has three names.
pub(super) fn normal_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_a_runtime_reads_them() {
        for (image, whole) in [
            ("python", Some("docker.io/library/python:latest")),
            ("team/trainer:1.4", Some("docker.io/team/trainer:1.4")),
            ("index.docker.io/python:3", Some("docker.io/library/python:3")),
            ("localhost:5000/a/b", Some("localhost:5000/a/b:latest")),
            ("Registry.example.com/a:v1@sha256:00", Some("registry.example.com/a:v1")),
            ("registry.example.com/a/../b:1", None),
            ("registry.example.com/a:1?x=y", None),
            ("registry.example.com/a:", None),
            ("", None),
        ] {
            let read = Reference::parse(image).map(|image| image.tagged().to_string());
            assert_eq!(read.as_deref(), whole, "{image}");
        }
    }
}
