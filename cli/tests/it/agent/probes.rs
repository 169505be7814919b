//! Settings of a host that the agent must not overlook.

use poolproof_testkit::fleet::Doc;
use serde_json::json;

use super::pool::{DEDICATED, Host, Pool};

/// The document of one kind from a new round of collection.
fn collected(pool: &Pool, kind: &str, options: &str) -> Doc {
    let once = pool.host(0).command(&format!("--once --pool gpus --out carried {options}"));
    let payloads = "grep -ho 'payload\":\"[^\"]*' carried/* | cut -d'\"' -f3";
    let script = format!(
        "rm -rf carried; {once} >&2 || true
        for payload in $({payloads}); do base64 -d <<<$payload; echo; done"
    );
    let ran = pool.shell.run(&script).exits(0);
    let mut documents = ran.out.lines().map(|line| Doc::of_statement(line.as_bytes()));
    documents.find(|document| document.kind == kind).expect(&ran.err)
}

fn install(pool: &Pool, host: &Host<'_>, path: &str, text: &str) {
    pool.shell.write(&format!("{}/{path}", host.root), text);
    pool.shell.run(&format!("chmod +x {}/{path}", host.root)).exits(0);
}

#[test]
fn of_two_toolkits_the_worse_is_reported() {
    const CONFIG: &str = "nvidia-container-runtime/config.toml";
    const OPEN: &str = "accept-nvidia-visible-devices-envvar-when-unprivileged = true\n\
                        [nvidia-container-cli]\n[nvidia-container-runtime]\nmode = \"auto\"\n";
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    let closed = host.read(&format!("etc/{CONFIG}"));
    let copies =
        [("usr/bin", "etc"), ("usr/local/nvidia/toolkit", "usr/local/nvidia/toolkit/.config")];
    for worse in copies {
        for copy @ (programs, settings) in copies {
            let (version, config) =
                if copy == worse { ("1.16.1", OPEN) } else { ("1.20.0", &*closed) };
            let program =
                format!("#!/bin/sh\necho NVIDIA Container Toolkit CLI version {version}\n");
            install(&pool, &host, &format!("{programs}/nvidia-ctk"), &program);
            install(&pool, &host, &format!("{settings}/{CONFIG}"), config);
        }
        assert_eq!(collected(&pool, "driver.toolkit", "").fields["version"], "1.16.1");
        let runtime = collected(&pool, "driver.runtime", "");
        assert_eq!(runtime.fields["envvar_when_unprivileged"], true, "{runtime:?}");
    }
}

#[test]
fn a_profiler_device_that_anybody_can_read_opens_the_counters() {
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    install(
        &pool,
        &host,
        "proc/driver/nvidia/capabilities/profiler-device",
        "DeviceFileMinor: 7\n",
    );
    install(&pool, &host, "dev/nvidia-caps/nvidia-cap7", "");
    let doctor = |mode: &str| {
        let chmod = format!("chmod {mode} {}/dev/nvidia-caps/nvidia-cap7", host.root);
        let command = format!("poolproof doctor --node gpu-001 --root {}", host.root);
        pool.shell.run(&format!("{chmod}; {} {command}", super::pool::STAND_INS))
    };
    doctor("400").exits(0);
    doctor("444").exits(1).prints("opens the performance counters");
}

#[test]
fn the_nodes_own_cgroup_conf_overrules_the_controllers() {
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    install(&pool, &host, "etc/slurm/slurm.conf", "");
    for (text, is_constrained) in [
        ("ConstrainDevices=yes\n", true),
        ("ConstrainDevices=no\n", false),
        ("#ConstrainDevices=yes\nConstrainCores=yes\n", false),
    ] {
        install(&pool, &host, "etc/slurm/cgroup.conf", text);
        let config = collected(&pool, "assignment.slurm-config", "");
        assert_eq!(config.fields["constrain_devices"], is_constrained, "{text}");
    }
}

#[test]
fn switches_are_attested_in_protected_pcie_mode() {
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    let chain = rcgen::generate_simple_self_signed(["chip".to_owned()]).unwrap().cert.pem();
    host.write("gpus/chain.pem", &chain);
    let nvattest = r#"#!/bin/sh
        printf '{"evidences": [{"evidence": "%s", "certificate": "%s"}]}' \
          "$(printf %s "$3" | base64)" "$(base64 -w0 gpus/chain.pem)""#;
    install(&pool, &host, "usr/bin/nvattest", nvattest);
    let reports = || {
        let options = format!("--attest gpu --nonce {:064}", 1);
        let devices = collected(&pool, "attestation.gpu", &options).fields["devices"].take();
        json!(Vec::from_iter(devices.as_array().unwrap().iter().map(|device| &device["report"])))
    };
    let (gpu, nvswitch) = ("Z3B1", "bnZzd2l0Y2g=");
    assert_eq!(reports(), json!([gpu]));
    host.set_fault(
        "[ \"$*\" != 'conf-compute -q' ] || exec printf 'CC State : OFF\\nMulti-GPU Mode : Protected PCIe\\n'",
    );
    assert_eq!(reports(), json!([gpu, nvswitch]));
}

#[test]
fn on_gke_the_driver_is_off_the_path_and_there_is_no_toolkit() {
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    let script = "cd hosts/gpu-001; gke=home/kubernetes/bin/nvidia; mkdir -p $gke/{bin,lib64}
        mv usr/bin/nvidia-smi $gke/bin; mv usr/lib/*/libcuda.so.1 $gke/lib64; rm -r usr/bin/nvidia-ctk etc/nvidia*";
    pool.shell.run(script).exits(0);
    host.set_fault("[ $LD_LIBRARY_PATH = /home/kubernetes/bin/nvidia/lib64 ] || exit 12");
    assert_eq!(collected(&pool, "driver.devices", "").fields["gpus"][1]["uuid"], host.gpu(1));
    assert!(collected(&pool, "artifacts", "").fields.to_string().contains("nvidia/lib64/libcuda"));
    // A toolkit that is only somewhere else must not pass for none.
    for (runtime, is_configured) in [("runc", false), ("/opt/nvidia-container-runtime", true)] {
        install(&pool, &host, "etc/containerd/config.toml", &format!("BinaryName = '{runtime}'"));
        let toolkit = collected(&pool, "driver.toolkit", "").fields;
        assert_eq!(
            (&toolkit["installed"], &toolkit["configured"]),
            (&json!(false), &json!(is_configured))
        );
    }
}

#[test]
fn scrubbers_get_the_gpu_operators_driver() {
    let pool = Pool::new(1, DEDICATED);
    let host = pool.host(0);
    let script = "cd hosts/gpu-001; root=run/nvidia/driver; mkdir -p $root/usr/bin
        mv gpus $root; mv usr/lib $root/usr; mv usr/bin/nvidia-smi $root/usr/bin";
    pool.shell.run(script).exits(0);
    // The shipped one runs under the driver's root, and the site's own on the host.
    install(&pool, &host, "image/poolproof-scrub", "#!/bin/sh\nls usr/lib/*/libcuda.so.1");
    install(
        &pool,
        &host,
        "own",
        "#!/bin/sh\nreadlink .$LD_LIBRARY_PATH/libcuda.so.1 | grep ^/run/nvidia/driver",
    );
    for options in ["", "--scrubber /own"] {
        let once =
            host.command(&format!("--once --pool gpus --out carried --clear scrubber {options}"));
        let path = "PATH=$PATH:$PWD/hosts/gpu-001/image";
        pool.shell.run(&format!("rm -rf carried hosts/gpu-001/state; {path}; {once}"));
        assert_eq!((host.logged("cleared").len(), host.logged("failed")), (2, Vec::new()));
    }
}
