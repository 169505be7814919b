//! The rules, on the reports of made-up VMs.

use poolproof_engine::draft::Draft;
use poolproof_engine::verify::Cause;
use poolproof_evidence::envelope::SigningKey;
use poolproof_evidence::hardware::vm::{Cpu, VmEvidence};
use poolproof_evidence::syntax::{SourceFile, yaml};
use poolproof_evidence::{Basis, Blob, GpuAttestation, VmAttestation, VmBinding};
use poolproof_testkit::fleet::{Doc, Fleet, at};
use poolproof_testkit::shell::{blocks, page};
use poolproof_testkit::vms::{Amd, Intel, SnpGuest, TdxGuest};
use serde_json::{Value, json};

use crate::attestation::{APPROVED, FIRST, POOL, RULE, Rig, SECOND};

const VM_RULE: &str = "attestation.confidential-vm";
const DAY: i64 = 24 * 60;

/// The demo's shared pool, which also trusts made-up makers of CPUs.
pub(super) struct Vms {
    rig: Rig,
    pub(super) amd: Amd,
    pub(super) intel: Intel,
    pub(super) fleet: Fleet,
}

impl Vms {
    pub(super) fn new() -> Self {
        let (rig, amd, intel) = (Rig::new(), Amd::generate(), Intel::generate());
        let shell = &rig.fleet.shell;
        shell.write(
            "keys/test-root.pem",
            shell.read("keys/test-root.pem") + &amd.root.pem() + &intel.root.pem(),
        );
        let mut fleet = rig.fleet.configured("");
        fleet
            .references
            .extend(intel.collateral(at(-60)).into_iter().chain([amd.root.crl(at(-60), &[])]));
        Self { rig, amd, intel, fleet }
    }

    /// A document of the first node, whose report binds the nonce, the key and the GPUs of these nodes.
    fn bound_to(&self, [nonce, key, gpus]: [&str; 3], report: impl Fn(&[u8]) -> VmEvidence) -> Doc {
        let key =
            SigningKey::from_pem(&self.fleet.shell.read(&format!("keys/nodes/{key}.key"))).unwrap();
        let devices = serde_json::from_value(
            self.fleet.doc("attestation.gpu", gpus).fields["devices"].take(),
        );
        let (nonce, gpu_reports) =
            (self.rig.nonce(nonce), Some(GpuAttestation { devices: devices.unwrap() }.digest()));
        let vm =
            report(VmBinding::new(nonce, key.public_key().fingerprint(), gpu_reports).for_report());
        Doc::new("attestation.vm", FIRST, json!(VmAttestation { nonce, gpu_reports, vm }))
    }

    fn snp_bound_to(&self, nodes: [&str; 3], guest: &SnpGuest) -> Doc {
        let certificates = vec![Blob(self.amd.vcek.der()), Blob(self.amd.ask.der())];
        self.bound_to(nodes, |data| VmEvidence {
            certificates: certificates.clone(),
            ..VmEvidence::bare(Cpu::Snp, self.amd.report(guest, data))
        })
    }

    pub(super) fn snp(&self, guest: &SnpGuest) -> Doc {
        self.snp_bound_to([FIRST; 3], guest)
    }

    pub(super) fn tdx(&self, guest: &TdxGuest) -> Doc {
        self.bound_to([FIRST; 3], |data| VmEvidence {
            event_log: Some(Blob(guest.log())),
            ..VmEvidence::bare(Cpu::Tdx, self.intel.quote(guest, data))
        })
    }

    /// The fleet with this report, and with what `draft` makes of it signed.
    pub(super) fn approved(&self, report: Doc) -> Fleet {
        let fleet = self.fleet.plus(report);
        let draft = draft_of(&fleet);
        let read = |text: String| yaml::document::<Value>(&SourceFile::new("draft", text)).unwrap();
        fleet.set("baseline", POOL, "/vms", read(draft.baseline)["vms"].take()).set(
            "inventory",
            POOL,
            "/nodes",
            read(draft.inventory)["nodes"].take(),
        )
    }
}

fn draft_of(fleet: &Fleet) -> Draft {
    let cached = fleet.cached_engine();
    let config = cached.engine().config();
    Draft::from_evidence(config, &cached.evidence, config.pools().next().unwrap(), fleet.at)
        .unwrap()
}

fn presenting(fleet: &Fleet, report: Doc) -> Fleet {
    fleet.without("attestation.vm", FIRST).plus(report)
}

fn with_reference(fleet: &Fleet, reference: Vec<u8>) -> Fleet {
    let mut fleet = fleet.clone();
    fleet.references.push(reference);
    fleet
}

fn in_confidential_mode(fleet: &Fleet) -> Fleet {
    let state = json!({ "enabled": true, "production": true });
    fleet.without("driver.confidential", FIRST).plus(Doc::new("driver.confidential", FIRST, state))
}

#[test]
fn a_drafted_vm_passes_and_must_keep_reporting() {
    let vms = Vms::new();
    for report in [vms.snp(&SnpGuest::default()), vms.tdx(&TdxGuest::default())] {
        let undrafted = vms.fleet.plus(report.clone());
        undrafted.lacks(FIRST, RULE, "baseline", Cause::Incomplete);
        undrafted.lacks(FIRST, RULE, "inventory", Cause::Incomplete);
        let good = vms.approved(report.clone());
        good.passes(FIRST, RULE);
        assert_eq!(good.finding(FIRST, RULE).basis, Some(Basis::Hardware));
        good.pruned().passes(FIRST, RULE);
        presenting(&good, report.dated(-61)).lacks(FIRST, RULE, "attestation.vm", Cause::Expired);
        good.without("attestation.gpu", FIRST).lacks(FIRST, RULE, "attestation.gpu", Cause::Absent);
        good.set("inventory", POOL, "/nodes/0/cpu_id", json!("ab")).fails(
            FIRST,
            RULE,
            "is not enrolled",
        );
    }
}

#[test]
fn a_draft_takes_only_current_reports_of_the_node_and_says_what_it_changes() {
    let (vms, usual) = (Vms::new(), SnpGuest::default());
    let other = SnpGuest { image: "other", ..usual.clone() };
    let good = vms.approved(vms.snp(&usual));
    let doubts = |fleet: &Fleet| draft_of(fleet).doubts.concat();
    assert_eq!(doubts(&good), "");
    for report in [vms.snp(&other).dated(-61), vms.snp_bound_to([FIRST, SECOND, FIRST], &other)] {
        let fleet = presenting(&good, report);
        assert_eq!(draft_of(&fleet).baseline, draft_of(&good).baseline);
        assert!(doubts(&fleet).contains("the VM of `serving-1` is left out"));
    }
    assert!(doubts(&presenting(&good, vms.snp(&other))).contains("no longer approves"));
    assert!(
        doubts(&good.set("inventory", POOL, "/nodes/0/cpu_id", json!("ab")))
            .contains("another CPU")
    );

    let mut edited = good.doc("baseline", POOL);
    edited.fields["vms"][0]["registers"].as_object_mut().unwrap().remove("host_data");
    assert!(!draft_of(&good.without("baseline", POOL).plus(edited)).baseline.contains("host_data"));
}

#[test]
fn a_report_vouches_only_for_its_own_nonce_key_and_gpus() {
    let (vms, guest) = (Vms::new(), SnpGuest::default());
    let good = vms.approved(vms.snp(&guest));
    let relayed = |nodes| presenting(&good, vms.snp_bound_to(nodes, &guest));
    relayed([SECOND, FIRST, FIRST]).fails(FIRST, RULE, "it answers the nonce of serving-2");
    relayed([FIRST, SECOND, FIRST]).fails(FIRST, RULE, "was not made for this document's");
    relayed([FIRST, FIRST, SECOND]).fails(FIRST, RULE, "it vouches for other GPU reports");
    let own = good.doc("attestation.vm", FIRST).fields["gpu_reports"].take();
    relayed([FIRST, FIRST, SECOND]).set("attestation.vm", FIRST, "/gpu_reports", own).fails(
        FIRST,
        RULE,
        "was not made for",
    );

    let again = vms.rig.reports(FIRST, vms.rig.nonce(FIRST), [APPROVED; 2]);
    good.set("attestation.gpu", FIRST, "/devices", json!(again)).fails(
        FIRST,
        RULE,
        "other GPU reports",
    );

    // The node's other evidence comes from a second key, which may be outside the VM.
    let inside = good.sign(&good.doc("attestation.vm", FIRST));
    good.replace_key(FIRST);
    good.without("attestation.vm", FIRST).plus_line(inside).lacks(
        FIRST,
        RULE,
        "attestation.vm",
        Cause::Incomplete,
    );
}

#[test]
fn snp_is_refused_with_debugging_migration_old_firmware_or_another_image() {
    let (vms, usual) = (Vms::new(), SnpGuest::default);
    let good = vms.approved(vms.snp(&usual()));
    for (guest, saying) in [
        (SnpGuest { policy: 0xb0000, ..usual() }, "debug mode is on"),
        (SnpGuest { policy: 0x70000, ..usual() }, "a migration agent"),
        (
            SnpGuest { committed: 22, ..usual() },
            "the committed firmware is below the floor for Genoa: snp 22 is below 23",
        ),
        (SnpGuest { image: "other", ..usual() }, "measurement is "),
        (SnpGuest { vmpl: 1, ..usual() }, "vmpl is 1"),
        (SnpGuest { chip: 8, ..usual() }, "the certificate is for another chip"),
    ] {
        presenting(&good, vms.snp(&guest)).fails(FIRST, RULE, saying);
    }
    // A host may mask the chip's id. The certificate still names the chip.
    let masked = presenting(&good, vms.snp(&SnpGuest { chip: 0, ..usual() }));
    masked.passes(FIRST, RULE);
    masked.set("inventory", POOL, "/nodes/0/cpu_id", json!("ab")).fails(
        FIRST,
        RULE,
        "is not enrolled",
    );
    masked.set("inventory", POOL, "/nodes/0/cpu_id", Value::Null).lacks(
        FIRST,
        RULE,
        "inventory",
        Cause::Incomplete,
    );
    presenting(&good, vms.snp(&SnpGuest { committed: 23, ..usual() })).passes(FIRST, RULE);
    good.configured("[floors]\nsnp.genoa.microcode = 201").fails(
        FIRST,
        RULE,
        "microcode 200 is below 201",
    );
    let old = presenting(&good, vms.snp(&SnpGuest { committed: 22, ..usual() }));
    old.configured("[floors]\nsnp.genoa.microcode = 1").fails(FIRST, RULE, "snp 22 is below 23");
    let lowered = old.configured("[floors]\nsnp.genoa.snp = 22");
    lowered.passes(FIRST, RULE);
    assert!(
        lowered.verdict(FIRST).relaxations.iter().any(|one| one.setting == "floors.snp.genoa.snp")
    );
    assert!(draft_of(&old).doubts.concat().contains("the VM of `serving-1` is left out"));
}

#[test]
fn an_snp_certificate_must_be_for_the_chip_and_its_firmware_under_a_current_list() {
    let (mut vms, guest) = (Vms::new(), SnpGuest::default());
    let good = vms.approved(vms.snp(&guest));
    let bare = good.set("attestation.vm", FIRST, "/vm/certificates", json!([]));
    bare.lacks(FIRST, RULE, "references", Cause::Incomplete);
    let stored = |fleet: &Fleet| {
        with_reference(&with_reference(fleet, vms.amd.vcek.der()), vms.amd.ask.pem().into())
    };
    stored(&bare).passes(FIRST, RULE);
    let earlier = json!([Blob(Amd::certify(&vms.amd.ask, Some(Amd::CHIP), 26).der())]);
    stored(&good.set("attestation.vm", FIRST, "/vm/certificates", earlier)).passes(FIRST, RULE);

    // A later list that forgets a revocation does not undo it.
    with_reference(&good, vms.amd.root.crl(at(-90 * DAY), &[&vms.amd.ask])).fails(
        FIRST,
        RULE,
        "is revoked",
    );
    let mut unlisted = good.clone();
    unlisted.references.pop();
    for list in [
        Amd::generate().root.crl(at(0), &[]),
        vms.amd.root.crl(at(-31 * DAY), &[]),
        vms.amd.root.crl(at(5), &[]),
    ] {
        with_reference(&unlisted, list).lacks(FIRST, RULE, "references", Cause::Incomplete);
    }

    for (chip, snp, saying) in
        [(Some(Amd::CHIP), 28, "for other firmware"), (None, 27, "for another chip")]
    {
        vms.amd.vcek = Amd::certify(&vms.amd.ask, chip, snp);
        presenting(&good, vms.snp(&guest)).fails(FIRST, RULE, saying);
    }
    vms.amd = Amd::generate();
    presenting(&good, vms.snp(&guest)).fails(FIRST, RULE, "does not lead to a root of AMD's");
}

#[test]
fn tdx_is_refused_by_its_attributes_and_a_mismatch_names_the_event() {
    let (mut vms, usual) = (Vms::new(), TdxGuest::default);
    let good = vms.approved(vms.tdx(&usual()));
    let showing = |guest: &TdxGuest| presenting(&good, vms.tdx(guest));
    for (bit, saying) in [
        (0, "debug mode"),
        (4, "profile"),
        (17, "a service TD"),
        (28, "SEPT_VE_DISABLE"),
        (29, "migration"),
        (8, "Reserved"),
    ] {
        showing(&TdxGuest { attributes: 1 << 28 ^ 1 << bit, ..usual() }).fails(FIRST, RULE, saying);
    }
    let mut changed = usual();
    changed.events[3].1 = "root=/dev/vda init=/bin/sh";
    showing(&changed).fails(FIRST, RULE, "rtmr2 is ");
    showing(&changed).fails(
        FIRST,
        RULE,
        "from event 4 on (type 0xd, `root=/dev/vda init=/bin/sh`)",
    );
    showing(&changed).set("attestation.vm", FIRST, "/vm/event_log", Value::Null).fails(
        FIRST,
        RULE,
        "rtmr2 is ",
    );
    good.set("attestation.vm", FIRST, "/vm/event_log", json!(Blob(changed.log()))).fails(
        FIRST,
        RULE,
        "the quoted rtmr2",
    );

    // The loader of one approved image with the kernel of another.
    let mut other = changed.clone();
    other.events[1].1 = "another loader";
    let second = vms.approved(vms.tdx(&other)).doc("baseline", POOL).fields["vms"][0].take();
    let both = good.set("baseline", POOL, "/vms/-", second);
    presenting(&both, vms.tdx(&other)).passes(FIRST, RULE);
    presenting(&both, vms.tdx(&changed)).fails(FIRST, RULE, "no approved image");
    let mut firmware_alone = good.doc("baseline", POOL);
    firmware_alone.fields["vms"][0]["registers"].as_object_mut().unwrap().remove("rtmr1");
    good.without("baseline", POOL).plus(firmware_alone).lacks(
        FIRST,
        RULE,
        "baseline",
        Cause::Unusable,
    );

    vms.intel = Intel::generate();
    presenting(&good, vms.tdx(&usual())).fails(FIRST, RULE, "does not lead to Intel's root");
}

#[test]
fn the_highest_evaluation_decides_in_any_order_and_even_when_it_has_expired() {
    let vms = Vms::new();
    let (good, intel) = (vms.approved(vms.tdx(&TdxGuest::default())), &vms.intel);
    let mut outdated = with_reference(&good, intel.tcb_info(at(-DAY), 31, "OutOfDate"));
    for _ in 0..2 {
        outdated.fails(FIRST, RULE, "OutOfDate (INTEL-SA-00001), by Intel's evaluation 30");
        outdated.references.reverse();
    }
    for (name, is_enough) in [
        ("OutOfDate", true),
        ("INTEL-SA-00001", true),
        ("INTEL-SA-00002", false),
        ("SWHardeningNeeded", false),
    ] {
        let accepting = outdated.configured(&format!("[floors]\ntdx_accept = ['{name}']"));
        assert_eq!(
            accepting.verdict(FIRST).eligible_nodes.len(),
            1 + usize::from(is_enough),
            "{name}"
        );
        assert!(accepting.verdict(FIRST).relaxations.iter().any(|one| one.value == name));
    }
    let lacks = |fleet: Fleet| fleet.lacks(FIRST, RULE, "references", Cause::Incomplete);
    lacks(with_reference(&good, intel.tcb_info(at(-31 * DAY), 31, "UpToDate")));
    lacks(good.configured("[floors]\ntdx_evaluation = 31"));
    let mut old = good.clone();
    old.references.retain(|bytes| !bytes.starts_with(b"{\"tcbInfo"));
    lacks(old.clone());
    lacks(with_reference(&old, intel.tcb_info(at(0), 18, "UpToDate")));
    with_reference(&old, intel.tcb_info(at(0), 19, "UpToDate")).passes(FIRST, RULE);
    with_reference(&old, Intel::generate().tcb_info(at(0), 30, "UpToDate")).fails(
        FIRST,
        RULE,
        "signature is wrong",
    );
    with_reference(&good, intel.tcb_info(at(0), 30, "Revoked")).fails(FIRST, RULE, "Revoked");
    with_reference(&good, intel.pck_ca.crl(at(0), &[&intel.pck])).fails(FIRST, RULE, "has revoked");
    let ending = with_reference(&good, intel.tcb_info(at(1 - 30 * DAY), 31, "UpToDate"));
    assert_eq!(ending.verdict(FIRST).valid_until, Some(at(1)));
}

#[test]
fn a_site_can_require_a_vm_and_can_let_it_stand_for_bare_metal() {
    let vms = Vms::new();
    let text = page("confidential-vms.md");
    let settings = Vec::from_iter(
        blocks(&text).into_iter().filter(|block| block.0 == "toml").map(|block| block.1),
    )
    .concat();
    let good = in_confidential_mode(&vms.approved(vms.snp(&SnpGuest::default())));
    let strict = good.configured(&settings);
    strict.passes(FIRST, VM_RULE);
    strict.lacks(SECOND, VM_RULE, "attestation.vm", Cause::Absent);
    strict.set("driver.confidential", FIRST, "/enabled", json!(false)).fails(
        FIRST,
        VM_RULE,
        "confidential mode is off",
    );

    // The GPUs' mode comes from a second key, which may be outside the VM.
    strict.shell.run("cp -r keys/nodes first").exits(0);
    strict.replace_key(FIRST);
    let mode = strict.sign(&strict.doc("driver.confidential", FIRST));
    strict.shell.run("cp first/* keys/nodes").exits(0);
    strict.without("driver.confidential", FIRST).plus_line(mode).lacks(
        FIRST,
        VM_RULE,
        "attestation.vm",
        Cause::Incomplete,
    );

    let restricted =
        |fleet: &Fleet| fleet.asked(|question| question.class = Some("restricted".into()));
    restricted(&good).fails(FIRST, "tenancy.bare-metal", "attests as a confidential VM");
    restricted(&strict).passes(FIRST, "tenancy.bare-metal");
    let relaxations = strict.verdict(FIRST).relaxations;
    assert!(relaxations.iter().any(|one| one.setting == "limits.restricted_in_confidential_vm"));
    // A questionnaire asks about bare metal itself, and not about the rule.
    let shell = &strict.shell;
    shell.run("rm -r evidence references; poolproof questionnaire export --class restricted --out all.csv").exits(0);
    shell.write("evidence/all.jsonl", strict.lines().join("\n"));
    shell.write("poolproof.toml", shell.read("poolproof.toml") + &settings);
    (0..)
        .zip(&strict.references)
        .for_each(|(number, bytes)| shell.write(&format!("references/{number}"), bytes));
    shell.run("sed -i '/^GPU-05/s/,,,/,Yes,,/' all.csv").exits(0);
    let judged = shell
        .run("poolproof questionnaire evaluate all.csv --class restricted --at $AT --format json");
    assert_eq!(
        crate::audit::by_id(&judged.json()["providers"][0], "status")["GPU-05"],
        "partly-supported"
    );
    let debugged =
        presenting(&strict, vms.snp(&SnpGuest { policy: 0xb0000, ..SnpGuest::default() }));
    restricted(&debugged).fails(FIRST, "tenancy.bare-metal", "debug mode");
}
