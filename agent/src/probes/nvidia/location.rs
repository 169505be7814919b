//! Where the driver's programs and libraries are, and how to run a program with them.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::host::{Failure, Host, Invocation};

/// Where the GPU Operator and GKE install the driver.
const FOLDERS: [&str; 2] = ["/run/nvidia/driver", "/home/kubernetes/bin/nvidia"];
const LIBRARY_FOLDERS: [&str; 3] = ["lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib64"];
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(crate) enum Driver<'a> {
    /// On the host's own paths.
    System,
    /// In a whole root file system, as the GPU Operator's container has it.
    Root(&'a str),
    /// In a folder with `bin` and `lib64`, as on GKE.
    Prefix(&'a str),
}

impl<'a> Driver<'a> {
    /// It is looked for each time, since it may be installed after the agent starts.
    pub(crate) fn find(host: &'a Host) -> Self {
        let folders = host.driver_folder.as_deref().map_or(FOLDERS.into(), |named| vec![named]);
        let found = folders.into_iter().find_map(|folder| {
            let has_tool = |below| host.has(format!("{folder}/{below}/nvidia-smi"));
            (has_tool("usr/bin").then_some(Self::Root(folder)))
                .or(has_tool("bin").then_some(Self::Prefix(folder)))
        });
        found.unwrap_or(Self::System)
    }

    /// The folder that holds its `/dev`. Empty for the host's own root.
    pub(crate) fn root(&self) -> &'a str {
        if let Self::Root(root) = self { root } else { "" }
    }

    fn prefixes(&self) -> Vec<String> {
        match self {
            Self::Prefix(prefix) => vec![(*prefix).to_owned()],
            _ => ["/usr", "/usr/local/nvidia"]
                .map(|prefix| format!("{}{prefix}", self.root()))
                .into(),
        }
    }

    fn library_folders(&self) -> impl Iterator<Item = String> {
        self.prefixes()
            .into_iter()
            .flat_map(|prefix| LIBRARY_FOLDERS.map(|below| format!("{prefix}/{below}")))
    }

    /// The paths that its main files may have.
    pub(crate) fn files(&self) -> impl Iterator<Item = String> {
        let libraries = self.library_folders().flat_map(|folder| {
            ["libcuda.so.1", "libnvidia-ml.so.1"].map(|name| format!("{folder}/{name}"))
        });
        libraries
            .chain(self.prefixes().into_iter().map(|prefix| format!("{prefix}/bin/nvidia-smi")))
    }

    /// Runs one of the driver's own tools.
    pub(crate) fn run_tool(
        &self,
        host: &Host,
        command: &[&str],
        timeout: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let mut invocation = self.invocation(command, timeout);
        if let (Self::Prefix(prefix), Some(tool)) = (self, invocation.words.first_mut()) {
            *tool = format!("{prefix}/bin/{tool}");
        }
        host.run_in(self.root(), invocation)
    }

    /// Runs a program from the agent's own files, under the driver's root. That root cannot see
    /// the file, so it is passed as standard input.
    pub(crate) fn run_own(
        &self,
        host: &Host,
        program: File,
        argument: &str,
        timeout: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let invocation = self.invocation(&["/proc/self/fd/0", argument], timeout);
        host.run_in(self.root(), Invocation { input: Some(program), ..invocation })
    }

    /// How to run one of the host's programs with the driver's libraries. Run as root, those make
    /// the device files that the host lacks.
    pub(crate) fn for_host_program(
        &self,
        host: &Host,
        state: &Path,
        command: &[&str],
        timeout: Duration,
    ) -> Result<Invocation, String> {
        let mut invocation = self.invocation(command, timeout);
        if let Self::Root(_) = self {
            let folder = state.join("driver-libraries");
            self.link_libraries(host, &folder)
                .map_err(|error| format!("{}: {error}", folder.display()))?;
            let within = host
                .to_host_relative(&folder)
                .ok_or("the driver's libraries need --state to lie under --root")?;
            invocation.variables.push((LIBRARY_PATH, format!("/{}", within.display())));
        }
        Ok(invocation)
    }

    fn invocation(&self, command: &[&str], timeout: Duration) -> Invocation {
        let mut invocation = Invocation::new(command, timeout);
        if let Self::Prefix(prefix) = self {
            invocation.variables.push((LIBRARY_PATH, format!("{prefix}/lib64")));
        }
        invocation
    }

    /// The driver's root also has a C library, which would break the host's programs. So only
    /// NVIDIA's libraries are linked into `folder`.
    fn link_libraries(&self, host: &Host, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for source in self.library_folders() {
            for entry in fs::read_dir(host.locate(&source)).into_iter().flatten().flatten() {
                let name = entry.file_name();
                if ["libcuda", "libnvidia-"]
                    .iter()
                    .any(|start| name.to_string_lossy().starts_with(start))
                {
                    let (target, link) = (Path::new(&source).join(&name), folder.join(&name));
                    if !fs::read_link(&link).is_ok_and(|old| old == target) {
                        fs::remove_file(&link).ok();
                        std::os::unix::fs::symlink(target, link)?;
                    }
                }
            }
        }
        Ok(())
    }
}
