//! A shared pool without confidential computing, attested by its nodes' TPMs.

use super::pool::{Host, Pool};
use crate::daemon::{Daemon, eventually};

/// A TPM whose endorsement key the folder `maker` has certified. The host's tools then reach it.
pub(crate) fn fit(pool: &Pool, host: &Host<'_>, name: &str, maker: &str) -> Daemon {
    let script = format!(
        "mkdir -p {name} {maker}
         printf 'statedir = %s\nsigningkey = %s/key.pem\nissuercert = %s/issuer.pem\ncertserial = %s/serial\n' \
           $PWD/{maker} $PWD/{maker} $PWD/{maker} $PWD/{maker} >{maker}/localca.conf
         printf -- '--platform-manufacturer test\n--platform-version 1\n--platform-model test\n' >{maker}/localca.options
         printf 'create_certs_tool = %s\ncreate_certs_tool_config = %s/localca.conf\ncreate_certs_tool_options = %s/localca.options\n' \
           $(command -v swtpm_localca) $PWD/{maker} $PWD/{maker} >{maker}/setup.conf
         swtpm_setup --tpm2 --tpmstate $PWD/{name} --create-ek-cert --pcr-banks sha256 --config {maker}/setup.conf
         for tool in $(compgen -c tpm2_); do
           printf '#!/bin/sh\nTPM2TOOLS_TCTI=swtpm:path=%s exec %s \"$@\"\n' $PWD/{name}/socket $(command -v $tool) >{root}/usr/bin/$tool
           chmod +x {root}/usr/bin/$tool
         done",
        root = host.root
    );
    pool.shell.run(&script).exits(0);
    let sockets = format!(
        "--server type=unixio,path={name}/socket --ctrl type=unixio,path={name}/socket.ctrl"
    );
    let command = format!(
        "swtpm socket --tpm2 --flags not-need-init,startup-clear --tpmstate dir={name} {sockets}"
    );
    let tpm = Daemon::start(&pool.shell, name, &command);
    eventually("it listens", || pool.shell.path(&format!("{name}/socket.ctrl")).exists());
    tpm
}

#[test]
#[ignore = "needs swtpm, tpm2-tools and openssl"]
fn a_tpm_with_only_an_ecc_certificate_is_enrolled() {
    // swtpm's maker certifies RSA and P-384 keys, so openssl adds the certificate for P-256.
    let p256 = "tpm2_nvundefine -C p 0x01c00016; tpm2_createek -G ecc -c ek.ctx -u ek.pem -f pem
        echo basicConstraints=CA:false >extensions
        openssl x509 -new -subj /CN=ek -force_pubkey ek.pem -CA maker/issuer.pem -CAkey maker/key.pem -extfile extensions -outform der -out ek.der
        tpm2_nvdefine -C o -s $(wc -c <ek.der) 0x01c0000a; tpm2_nvwrite -C o -i ek.der 0x01c0000a";
    for (more, curve) in [("", "p384"), (p256, "p256")] {
        let pool = Pool::new(1, "--agents");
        let _tpm = fit(&pool, &pool.host(0), "tpm", "maker");
        let tools = "PATH=$PWD/hosts/gpu-001/usr/bin:$PATH";
        pool.shell.run(&format!("{tools}; tpm2_nvundefine -C p 0x01c00002; {more}")).exits(0);
        pool.shell
            .run("cat maker/issuer.pem maker/swtpm-localca-rootca-cert.pem >makers.pem")
            .exits(0);
        let gate = pool.gate("--tpm-roots makers.pem");
        let _agents = pool.prove(&gate, "--attest tpm");
        pool.shell
            .run("tpm2_print -t TPM2B_PUBLIC hosts/gpu-001/state/tpm/ek.pub")
            .prints(&format!("NIST {curve}"));
    }
}

#[test]
#[ignore = "needs swtpm and tpm2-tools"]
fn enrolment_proves_the_key_and_the_gate_keeps_the_challenges_coming() {
    let pool = Pool::new(1, "--agents");
    pool.configure("[max_age]\nchallenge = '21s'");
    let host = pool.host(0);
    let _tpm = fit(&pool, &host, "tpm", "maker");
    pool.shell.run("cat maker/issuer.pem maker/swtpm-localca-rootca-cert.pem >makers.pem").exits(0);
    let gate = pool.gate("--tpm-roots makers.pem");
    let agents = pool.prove(&gate, "--attest tpm");
    assert!(!pool.shell.read("drafts/gpus/inventory.yaml").contains("tpm_key"));
    let finding = || {
        let findings = gate.get("/v1/pools/gpus").json()["findings"].take();
        findings
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| rule["rule"] == "attestation.hardware")
            .unwrap()
            .clone()
    };
    eventually("it is attested", || finding()["outcome"] == "pass");
    let first = finding();
    eventually("a later challenge is answered", || {
        let now = finding();
        now["outcome"] == "pass" && now["evidence"] != first["evidence"]
    });

    // GRUB measures the kernel's command line into PCR 8.
    pool.shell.run(&format!("hosts/gpu-001/usr/bin/tpm2_pcrextend 8:sha256={:064}", 1)).exits(0);
    eventually("another boot fails", || finding()["outcome"] == "fail");
    drop(agents);

    let again = |token: &str| {
        let options =
            format!("--once --attest tpm --gate {} --invitation {token}/gpu-001.token", gate.url);
        pool.shell.run(&format!(
            "rm -r hosts/gpu-001/state; poolproof key invite gpu-001 --out {token} >&2; {}",
            host.command(&options)
        ))
    };
    pool.shell.run("hosts/gpu-001/usr/bin/tpm2_readpublic -c 0x81008f0f -o foreign.pub").exits(0);
    let _unknown = fit(&pool, &host, "unknown", "nobody");
    again("second").refuses("no maker in --tpm-roots vouches");

    // A TPM of the right maker cannot speak for a key that lives in another.
    let _other = fit(&pool, &host, "other", "maker");
    let lie = format!(
        "case \"$*\" in *ak.pub) cp {} \"$4\";; esac",
        pool.shell.path("foreign.pub").display()
    );
    host.write(
        "usr/bin/tpm2_readpublic",
        &format!(
            "{} || exit\n{lie}",
            host.read("usr/bin/tpm2_readpublic").trim().replace(" exec ", " ")
        ),
    );
    pool.shell.run("chmod +x hosts/gpu-001/usr/bin/tpm2_readpublic").exits(0);
    again("third").refuses("tpm2_activatecredential");
}
