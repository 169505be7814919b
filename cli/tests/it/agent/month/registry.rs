//! A real registry that wants a password, and a pipeline that pushes to it and signs with cosign.

use poolproof_testkit::shell::Shell;

use crate::daemon::Daemon;

pub(super) const HOST: &str = "localhost:5000";
/// The password is `made-up`.
const USERS: &str = "ci:$2b$04$Gv1wmi2iRKU.VsPvfiaHS.icNxLBLk7GW8VAdBcFkXdBHoQwRVJra\n";
const TOOLS: &str =
    "export COSIGN_PASSWORD= DOCKER_CONFIG=$PWD/pipeline HOME=$PWD/pipeline; cd pipeline";

pub(super) fn start(shell: &Shell) -> Daemon {
    shell.write("registry/users", USERS);
    let config = "version: 0.1\nstorage: {filesystem: {rootdirectory: registry/data}}\n\
        http: {addr: '127.0.0.1:5000'}\nauth: {htpasswd: {realm: test, path: registry/users}}\n";
    shell.write("registry/config.yaml", config);
    let registry = Daemon::start(shell, "registry", "docker-registry serve registry/config.yaml");
    registry.logs("listening on");
    registry
}

/// Makes the pipeline's key and another, and gives the gate its pull secret.
pub(super) fn set_up_pipeline(shell: &Shell) {
    let script = format!(
        "mkdir -p pipeline registries/0; {TOOLS}
        crane auth login {HOST} -u ci -p made-up; cp config.json ../registries/0/.dockerconfigjson
        for key in ci stranger; do cosign generate-key-pair --output-key-prefix $key; done
        cp ci.pub ../site/keys"
    );
    shell.run(&script).exits(0);
}

/// Pushes a new image under a tag, and returns its digest.
pub(super) fn push(shell: &Shell, tag: &str) -> String {
    let script = format!(
        "{TOOLS}; date +%N >file; tar -cf layer.tar file; crane append -f layer.tar -t {HOST}/trainer:{tag}"
    );
    shell.run(&script).exits(0).out.trim().split_once('@').unwrap().1.to_owned()
}

pub(super) fn sign(shell: &Shell, digest: &str, key: &str, is_new_format: bool) {
    let options = "--use-signing-config=false --tlog-upload=false --yes";
    let sign = format!("cosign sign --key {key}.key {options} --new-bundle-format={is_new_format}");
    shell.run(&format!("{TOOLS}; {sign} {HOST}/trainer@{digest}")).exits(0);
}
