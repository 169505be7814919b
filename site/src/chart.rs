//! Makes a site's folder a Helm chart, so that Helm, Argo CD or Flux installs it from Git as it is.
//! poolproof's own chart lies in it as a subchart.

use std::path::{Path, PathBuf};

use poolproof_evidence::syntax::Problem;
use poolproof_files::{self as files, NewFiles};

// `chart/poolproof` is a link to deploy/helm/poolproof, so that the packaged crate has the files.
macro_rules! embedded {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("chart/poolproof/", $name)))),*]
    };
}

const SUBCHART: &[(&str, &str)] = &embedded![
    "Chart.yaml",
    "values.yaml",
    "values.schema.json",
    "dashboard.json",
    "templates/_helpers.tpl",
    "templates/_site.tpl",
    "templates/agent.yaml",
    "templates/cert-manager.yaml",
    "templates/gate.yaml",
    "templates/gpu-pools.yaml",
    "templates/kueue.yaml",
    "templates/monitoring.yaml",
    "templates/quota.yaml",
    "templates/rbac.yaml",
    "templates/viewers.yaml",
    "templates/webhooks.yaml"
];

/// What a new `values.yaml` sets.
pub struct Values {
    /// The image's repository, with or without a tag.
    pub image: Option<String>,
    /// Whether agents quote their TPMs.
    pub attests: bool,
}

/// Adds those of the site's own chart files that the folder lacks.
pub fn add_missing(folder: &Path, values: &Values, new: &mut NewFiles) {
    let image = values.image.as_deref().unwrap_or_default();
    let (repository, tag) =
        image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""));
    let [repository, tag] = [repository, tag].map(serde_json::Value::from);
    let attest = if values.attests { "tpm" } else { "" };
    let values = format!(
        include_str!("chart/values.yaml"),
        repository = repository,
        tag = tag,
        attest = attest
    );
    for (name, text) in [
        ("Chart.yaml", include_str!("chart/Chart.yaml")),
        ("values.yaml", &values),
        ("values.schema.json", include_str!("chart/values.schema.json")),
        (".helmignore", include_str!("chart/helmignore")),
        ("templates/site.yaml", "{{ include \"poolproof.siteOfChart\" . }}\n"),
    ] {
        if !folder.join(name).exists() {
            new.add(folder.join(name), text);
        }
    }
}

/// Writes this version's chart in place of the site's copy, and returns its folder.
pub fn replace_copy(folder: &Path) -> Result<PathBuf, Problem> {
    let (copy, mut new) = (folder.join("charts/poolproof"), NewFiles::default());
    if copy.exists() {
        std::fs::remove_dir_all(&copy).map_err(|error| files::problem(&copy, &error))?;
    }
    SUBCHART.iter().for_each(|(name, text)| new.add(copy.join(name), *text));
    new.create().map(|_| copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_has_every_file_of_the_chart() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/helm/poolproof");
        let found = walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap);
        assert_eq!(found.filter(|entry| entry.file_type().is_file()).count(), SUBCHART.len());
    }
}
