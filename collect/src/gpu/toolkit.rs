//! The NVIDIA Container Toolkit's settings and version.

use poolproof_evidence::{Runtime, Toolkit, Version};
use serde::Deserialize;

use super::this_node;
use crate::lines;
use crate::reader::{Context, ReadError, Reader, Reading};

pub(super) const CONFIG: Reader = Reader {
    format: "container-toolkit",
    source: "/etc/nvidia-container-runtime/config.toml",
    recognises: is_config,
    read: config,
};

pub(super) const VERSION: Reader = Reader {
    format: "container-toolkit",
    source: "nvidia-ctk --version",
    recognises: is_version,
    read: version,
};

#[derive(Deserialize)]
struct Config {
    #[serde(rename = "accept-nvidia-visible-devices-envvar-when-unprivileged")]
    envvar_when_unprivileged: Option<bool>,
    #[serde(default, rename = "accept-nvidia-visible-devices-as-volume-mounts")]
    volume_mounts: bool,
    #[serde(default, rename = "nvidia-container-cli")]
    cli: CliTable,
    #[serde(default, rename = "nvidia-container-runtime")]
    runtime: RuntimeTable,
}

#[derive(Default, Deserialize)]
struct CliTable {
    #[serde(default, rename = "no-cgroups")]
    no_cgroups: bool,
}

#[derive(Default, Deserialize)]
struct RuntimeTable {
    mode: Option<String>,
}

fn is_config(text: &str) -> bool {
    const TELLING: [&str; 3] =
        ["accept-nvidia-visible-devices-", "[nvidia-container-cli]", "[nvidia-container-runtime"];
    // Only unindented: an indented match is a copy inside a ConfigMap.
    lines::head(text)
        .lines()
        .any(|line| TELLING.iter().any(|start| line.trim_start_matches('#').starts_with(start)))
}

fn config(text: &str, _: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let hint =
        || format!("import the `config.toml` that the runtime uses, such as `{}`", CONFIG.source);
    if !is_config(text) {
        return Err(lines::foreign(text, "the container toolkit's configuration").with_hint(hint()));
    }
    let config: Config = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.map(|before| before.matches('\n').count() + 1);
        ReadError { line, ..ReadError::new(format!("bad TOML: {}", error.message())) }
            .with_hint(hint())
    })?;
    let runtime = Runtime {
        envvar_when_unprivileged: config.envvar_when_unprivileged.unwrap_or(true),
        volume_mounts: config.volume_mounts,
        no_cgroups: config.cli.no_cgroups,
        mode: Some(config.runtime.mode.unwrap_or_else(|| "auto".to_owned())),
    };
    Ok(vec![this_node(None, runtime)])
}

fn stated_version(line: &str) -> Option<&str> {
    const LABELS: [&str; 3] =
        ["NVIDIA Container Toolkit CLI version ", "cli-version: ", "lib-version: "];
    LABELS.iter().find_map(|label| line.trim_start().strip_prefix(label))
}

/// Whether this is a shell's "command not found". A missing library does not count.
fn is_not_found(line: &str) -> bool {
    const ENDINGS: [&str; 3] =
        ["nvidia-ctk: command not found", "nvidia-ctk: not found", "command not found: nvidia-ctk"];
    ENDINGS.iter().any(|ending| line.trim_end_matches('.').ends_with(ending))
        || line.starts_with("Command 'nvidia-ctk' not found")
}

fn is_version(text: &str) -> bool {
    let first = lines::first(text);
    stated_version(first).is_some() || is_not_found(first)
}

fn version(text: &str, context: &mut Context<'_>) -> Result<Vec<Reading>, ReadError> {
    let versions = lines::content(text)
        .filter_map(|line| stated_version(line.text).map(|version| line.parse(version.trim())))
        .collect::<Result<Vec<Version>, _>>()?;
    // Use the oldest version, since any outdated component makes the toolkit vulnerable.
    let version = versions.into_iter().min_by(Version::compare);
    if version.is_none() {
        if !is_not_found(lines::first(text)) {
            let error = lines::foreign(text, "a version of the container toolkit");
            return Err(error.with_hint(lines::capture("nvidia-ctk --version 2>&1")));
        }
        context.note(
            "`nvidia-ctk` is not on the path, so the toolkit counts as not installed: the GPU \
             Operator keeps its copy in `/usr/local/nvidia/toolkit`",
        );
    }
    Ok(vec![this_node(None, Toolkit { installed: version.is_some(), version, configured: None })])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gpu::testing::{cuts, read, refused};

    const ENVVAR: &str = "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n";

    #[test]
    fn a_setting_that_is_not_in_force_gives_the_default() {
        for text in [format!("#{ENVVAR}"), format!("[nvidia-container-cli]\n{ENVVAR}")] {
            assert_eq!(
                read(&text).json(0),
                json!({"envvar_when_unprivileged": true, "volume_mounts": false, "no_cgroups": false, "mode": "auto"})
            );
        }
    }

    #[test]
    fn settings_are_read() {
        let text = format!(
            "{ENVVAR}accept-nvidia-visible-devices-as-volume-mounts = \
             true\n[nvidia-container-cli]\nno-cgroups = true\n[nvidia-container-runtime]\nmode = \
             \"cdi\"\n"
        );
        assert_eq!(
            read(&text).json(0),
            json!({"envvar_when_unprivileged": false, "volume_mounts": true, "no_cgroups": true, "mode": "cdi"})
        );
        cuts(&text);
        assert_eq!(refused(&ENVVAR.repeat(2), "bad TOML"), Some(2));
    }

    #[test]
    fn the_oldest_part_gives_the_version() {
        let ctk = "NVIDIA Container Toolkit CLI version 1.19.1\ncommit: abc\n";
        assert_eq!(
            read(ctk).json(0),
            json!({"installed": true, "version": "1.19.1", "configured": null})
        );
        assert_eq!(read("cli-version: 1.19.1\nlib-version: 1.9.0\n").json(0)["version"], "1.9.0");
        cuts(ctk);
        refused("cli-version: 1\n", "not a version");
    }

    #[test]
    fn only_a_missing_command_means_not_installed() {
        for text in [
            "bash: nvidia-ctk: command not found\n",
            "sh: 1: nvidia-ctk: not found\n",
            "zsh: command not found: nvidia-ctk\n",
        ] {
            assert_eq!(
                read(text).json(0),
                json!({"installed": false, "version": null, "configured": null})
            );
        }
        assert!(!is_version("nvidia-ctk: /lib/libc.so.6: version `GLIBC_2.34' not found\n"));
    }
}
