//! An agent inside a stand-in for a confidential VM, from its first report to an allow.

use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use poolproof_demo::chips::{Firmware, Maker};
use poolproof_evidence::hardware::ChipId;
use poolproof_evidence::syntax::Digest;
use poolproof_testkit::shell::{blocks, page};
use poolproof_testkit::vms::{Amd, Intel, SnpGuest, TdxGuest};
use serde_json::json;

use super::fetching::{mirrors, vendors};
use super::server::Server;
use crate::agent::pool::Pool;
use crate::daemon::{eventually, until_it_says};

const ENTRY: &str = "hosts/gpu-001/sys/kernel/config/tsm/report/poolproof";

struct Guest {
    pool: Pool,
    amd: Arc<Amd>,
    intel: Arc<Intel>,
    vendors: Server,
}

/// Makes a file whose content is computed each time that it is opened, as the kernel's are.
fn compute(pool: &Pool, name: &str, content: impl Fn() -> Vec<u8> + Send + 'static) {
    let path = pool.shell.path(name);
    let renew = |path: &std::path::Path| {
        let next = path.with_extension("next");
        std::process::Command::new("mkfifo").arg(&next).status().ok()?;
        std::fs::rename(next, path).ok()
    };
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    renew(&path).unwrap();
    std::thread::spawn(move || {
        while let Ok(mut pipe) = std::fs::File::options().write(true).open(&path) {
            renew(&path);
            pipe.write_all(&content()).ok();
        }
    });
}

impl Guest {
    /// A shared pool of one node that requires a confidential VM, and whose GPUs attest.
    fn new() -> Self {
        let (pool, maker, now) =
            (Pool::new(1, "--agents"), Maker::new().unwrap(), Timestamp::now());
        let (amd, intel) = (Amd::generate(), Intel::generate());
        pool.shell
            .write("keys/test-root.pem", maker.root_pem() + &amd.root.pem() + &intel.root.pem());
        pool.reconfigure(|config| {
            config
                .replace("[pools.gpus]", "[pools.gpus]\ntest_roots = 'keys/test-root.pem'")
                .replace("\n[limits]", "\n[limits]\nrequire_confidential_vm = true")
        });
        let host = pool.host(0);
        host.set_fault("[ \"$*\" != 'conf-compute -q' ] || exec printf 'CC State : ON\\nCC Environment : PRODUCTION\\n'");
        let report = host.read("gpus/report.xml");
        let field = |name: &str| {
            &*report
                .split_once(&format!("<{name}>"))
                .unwrap()
                .1
                .split_once('<')
                .unwrap()
                .0
                .to_owned()
                .leak()
        };
        let firmware = Firmware { driver: field("driver_version"), vbios: field("vbios_version") };
        let chips = [1, 2].map(|id| maker.chip(ChipId([id; 8])).unwrap());
        let replies = chips
            .iter()
            .map(|chip| maker.reply_on(chip, now, false).unwrap())
            .chain(maker.replies(now).unwrap());
        for (number, bytes) in
            replies.chain(maker.manifests(firmware).unwrap().map(|(_, xml)| xml.into())).enumerate()
        {
            pool.shell.write(&format!("references/{number}"), bytes);
        }
        host.write("usr/bin/nvattest", "#!/bin/sh\necho \"$5\" >gpus/nonce; cat gpus/answer");
        pool.shell.run("chmod +x hosts/gpu-001/usr/bin/nvattest").exits(0);
        let asked = pool.shell.path("hosts/gpu-001/gpus/nonce");
        compute(&pool, "hosts/gpu-001/gpus/answer", move || {
            let nonce = std::fs::read_to_string(&asked).unwrap().parse().unwrap();
            let reports = chips
                .each_ref()
                .map(|chip| json!(maker.report(chip, nonce, [firmware; 2]).unwrap()));
            crate::attestation::commands::nvattest(&reports).into_bytes()
        });
        Self { vendors: vendors(&amd, &intel, now), pool, amd: amd.into(), intel: intel.into() }
    }

    /// Gives the host a configfs-tsm entry that answers with `report`.
    fn with_kernel(&self, provider: &str, report: impl Fn(&[u8]) -> Vec<u8> + Send + 'static) {
        let shell = &self.pool.shell;
        shell.write(&format!("{ENTRY}/provider"), format!("{provider}\n"));
        shell.write(&format!("{ENTRY}/generation"), "0\n");
        let entry = shell.path(ENTRY);
        compute(&self.pool, &format!("{ENTRY}/outblob"), move || {
            let writes: u32 =
                std::fs::read_to_string(entry.join("generation")).unwrap().trim().parse().unwrap();
            std::fs::write(entry.join("generation"), format!("{}\n", writes + 1)).unwrap();
            report(&std::fs::read(entry.join("inblob")).unwrap())
        });
    }

    /// Follows the manual, and gives the baseline that it drafts.
    fn prove(&self) -> String {
        let (pool, gate) = (&self.pool, self.pool.gate(""));
        let _agent = pool
            .host(0)
            .agent(&gate, &format!("--attest gpu,vm --azure-metadata {}", self.vendors.url));
        pool.approve();
        pool.shows("poolproof references fetch", "");
        let text = page("confidential-vms.md");
        // The mock has nothing of NVIDIA's. A second passes, so that the new statements are the later ones.
        let fetch = format!(
            "sleep 1; ! NO_PROXY='*' no_proxy='*' poolproof references fetch {}",
            mirrors(&self.vendors)
        );
        pool.shell.run(&blocks(&text)[1].1.replace("poolproof references fetch", &fetch)).exits(0);
        pool.shows("ALLOW", "");
        eventually("the gate allows it", || gate.allows("/v1/pools/gpus"));
        pool.shell.read("drafts/vms/baseline.yaml")
    }
}

#[test]
fn on_snp_with_a_certificate_from_the_host() {
    let guest = Guest::new();
    let (amd, vcek, ask) = (guest.amd.clone(), guest.amd.vcek.der(), guest.amd.ask.der());
    guest.with_kernel("sev_guest", move |data| amd.report(&SnpGuest::default(), data));
    let entry = |guid, offset: usize, der: &[u8]| {
        [&[guid; 16][..], &(offset as u32).to_le_bytes(), &(der.len() as u32).to_le_bytes()]
            .concat()
    };
    let table = [entry(1, 72, &ask), entry(2, 72 + ask.len(), &vcek), vec![0; 24], ask, vcek];
    guest.pool.shell.write(&format!("{ENTRY}/auxblob"), table.concat());
    assert!(guest.prove().contains("platform: snp\n    vmpl: 0"));
    assert!(
        !guest.vendors.requests().contains("blSPL")
            && !guest.vendors.requests().contains("metadata")
    );
}

#[test]
fn on_tdx_with_an_event_log() {
    let guest = Guest::new();
    let intel = guest.intel.clone();
    guest.with_kernel("tdx_guest", move |data| intel.quote(&TdxGuest::default(), data));
    guest
        .pool
        .shell
        .write("hosts/gpu-001/sys/firmware/acpi/tables/data/CCEL", TdxGuest::default().log());
    assert!(guest.prove().contains("    events:\n      rtmr0: ["));
}

#[test]
fn a_host_that_cannot_attest_says_why() {
    let pool = Pool::new(1, "--agents");
    let options = format!("--attest vm --azure-metadata {}", Server::start().url);
    let (gate, host) = (pool.gate(""), pool.host(0));
    let agent = host.agent(&gate, &options);
    agent.logs("attestation.vm is unseen: the host has neither");
    pool.shell.write(&format!("{ENTRY}/generation"), "0\n");
    pool.shell.write(&format!("{ENTRY}/outblob"), "left by another program");
    host.write("sys/kernel/config/tsm/report/poolproof/provider", "sev_guest\n");
    until_it_says("another program wrote", || agent.log());
}

#[test]
#[ignore = "needs swtpm, tpm2-tools and openssl"]
fn on_azure_through_the_vtpm() {
    for (kind, platform) in [(2, "azure-snp"), (4, "azure-tdx")] {
        let guest = Guest::new();
        let (shell, host) = (&guest.pool.shell, guest.pool.host(0));
        let _tpm = crate::agent::tpm::fit(&guest.pool, &host, "tpm", "maker");
        let tools = |script: &str| {
            shell.run(&format!("PATH=$PWD/hosts/gpu-001/usr/bin:$PATH; {script}")).exits(0).out
        };
        let modulus = tools(
            "{ tpm2_createek -c ek.ctx; tpm2_flushcontext -t; tpm2_createak -C ek.ctx -c ak.ctx -u ak.pem -f pem; tpm2_flushcontext -t
               tpm2_evictcontrol -c ak.ctx 0x81000003; touch hosts/gpu-001/dev/tpmrm0; } >&2
             openssl rsa -pubin -in ak.pem -noout -modulus | cut -d= -f2",
        );
        let key = json!({ "kid": "HCLAkPub", "e": "AQAB", "n": URL_SAFE_NO_PAD.encode(hex::decode(modulus.trim()).unwrap()) });
        let claims = json!({ "keys": [key] }).to_string().into_bytes();
        let digest = Digest::of(&claims);
        let report = guest.amd.report(&SnpGuest::default(), digest.bytes());
        let sizes = [0, 1, kind, 1, claims.len() as u32].map(u32::to_le_bytes).concat();
        let hcl = [&b"HCLA"[..], &[0; 28], &report, &sizes, &claims].concat();
        shell.write("hcl", &hcl);
        tools(&format!(
            "tpm2_nvdefine -C o -s {} 0x01400001; tpm2_nvwrite -C o -i hcl 0x01400001",
            hcl.len()
        ));
        let quote = URL_SAFE_NO_PAD.encode(guest.intel.quote(&TdxGuest::default(), digest.bytes()));
        guest.vendors.serve("/acc/tdquote", json!({ "quote": quote }).to_string());
        guest.vendors.serve(
            "/metadata/THIM/amd/certification",
            json!({ "vcekCert": guest.amd.vcek.pem(), "certificateChain": guest.amd.ask.pem() + &guest.amd.root.pem() }).to_string(),
        );

        let baseline = guest.prove();
        assert!(
            baseline.contains(&format!("platform: {platform}")) && baseline.contains("pcr11: "),
            "{baseline}"
        );
        let requests = guest.vendors.requests();
        assert!(requests.contains("metadata: true") && !requests.contains("blSPL"), "{requests}");
        assert_eq!(requests.contains(&URL_SAFE_NO_PAD.encode(&report[..1024])), kind == 4);
    }
}
