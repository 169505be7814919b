//! Running the real binary in a scratch folder.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// When the demo's evidence is dated.
pub const AT: &str = "2026-09-01T09:00:00Z";

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

pub fn corpus() -> PathBuf {
    std::env::var_os("POOLPROOF_CORPUS").expect("POOLPROOF_CORPUS is not set").into()
}

/// Where cargo puts `poolproof`: above the folder of the running test.
pub fn binaries() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Making the demo takes seconds in a debug build, so the tests share it.
fn demo_archive(gpus: u32, at: &str) -> Vec<u8> {
    let shell = Shell::new();
    // `check` judges at a whole second, which must not come before the demo's time.
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap();
    let at = if at == "now" { now } else { at.parse().unwrap() };
    poolproof_demo::site(&shell.path("site"), gpus, at).unwrap().create().unwrap();
    shell.run("tar cf demo.tar -C site .").exits(0);
    std::fs::read(shell.path("demo.tar")).unwrap()
}

impl Default for Shell {
    fn default() -> Self {
        Self::new()
    }
}

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder that holds two of the demo's pools: three nodes in `clinical`, and `gpu-004` in
    /// `research`.
    pub fn with_demo() -> Self {
        static DEMO: LazyLock<Vec<u8>> = LazyLock::new(|| demo_archive(32, AT));
        Self::unpacked(&DEMO, &["clinical", "research"])
    }

    /// Some pools of a demo in which `clinical` and `research` have one node each.
    pub fn with_small_demo(pools: &[&str]) -> Self {
        static DEMO: LazyLock<Vec<u8>> = LazyLock::new(|| demo_archive(16, AT));
        Self::unpacked(&DEMO, pools)
    }

    /// The same, dated now, for what reads the clock.
    pub fn with_current_demo(pools: &[&str]) -> Self {
        Self::unpacked(&demo_archive(16, "now"), pools)
    }

    /// Adds `research.xlsx`, the questionnaire that the demo's provider has answered.
    pub fn and_workbook(self) -> Self {
        self.run(
            "poolproof demo --out whole --gpus 16 --at $AT; mv whole/research.xlsx .; rm -r whole",
        )
        .exits(0);
        self
    }

    fn unpacked(archive: &[u8], pools: &[&str]) -> Self {
        let shell = Self::new();
        shell.write("demo.tar", archive);
        shell.run("tar xf demo.tar; rm demo.tar").exits(0);
        let config = shell.read("poolproof.toml");
        let tables = config.split("\n\n").filter(|table| {
            let name = table.strip_prefix("[pools.").and_then(|rest| rest.split_once(']'));
            let unwanted = name.map(|(name, _)| name).filter(|name| !pools.contains(name));
            let folder = unwanted.map(|name| shell.path(&format!("evidence/{name}")));
            folder.map(|folder| std::fs::remove_dir_all(folder).unwrap()).is_none()
        });
        shell.write("poolproof.toml", tables.collect::<Vec<_>>().join("\n\n"));
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A shell command with `poolproof` on its path, `$AT`, `$CHECKOUT`, and the small pool's files
    /// in `$POOL`.
    pub fn command(&self, script: &str) -> Command {
        let binaries = binaries();
        let mut command = Command::new("bash");
        command
            .args(["-eu", "-o", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .env("AT", AT)
            .env("CHECKOUT", checkout())
            .env("POOL", checkout().join("testdata/small-pool"))
            // Make sure that no real cluster can be reached.
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("SLURM_CONF", self.path("slurm/slurm.conf"))
            .env("POOLPROOF_ADVISORIES_URL", "off")
            .env("TMPDIR", self.0.path())
            .env("TZ", "UTC")
            .env_remove("NO_COLOR")
            .env_remove("CLICOLOR_FORCE")
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            // A signal gives 128 plus its number, as in a shell.
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no `{text}` in:\n{}\n{}", self.out, self.err);
        self
    }

    /// Asserts exit status 2, `text` on standard error, and no output.
    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no `{text}` in:\n{}", self.err);
        assert_eq!(self.out, "");
        self.exits(2)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }
}

/// The fenced blocks of a page of the manual: each one's language and text.
pub fn blocks(markdown: &str) -> Vec<(&str, &str)> {
    markdown.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

pub fn page(name: &str) -> String {
    std::fs::read_to_string(checkout().join("docs").join(name)).expect(name)
}
