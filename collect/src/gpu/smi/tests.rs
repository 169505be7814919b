use poolproof_evidence::{Devices, Processes, Samples, Setting, Virtualization};
use serde_json::json;

use crate::gpu::testing::{A, B, cuts, fixture, read, refused};

fn xml_with(old: &str, new: &str) -> String {
    let xml = fixture("report.xml");
    assert!(xml.contains(old), "{old}");
    xml.replacen(old, new, 1)
}

#[test]
fn a_report_gives_devices_and_processes() {
    let report = read(&format!("\n\n{}", fixture("report.xml")));
    assert_eq!(report.observed_at().unwrap(), "2026-03-03T08:00:00Z");
    assert_eq!(report.json(0)["driver_version"], "570.211.01");
    assert_eq!(
        report.json(0)["gpus"][0],
        json!({
            "uuid": A, "model": "NVIDIA H100 80GB HBM3", "architecture": "Hopper",
            "pci_address": "0000:1b:00", "minor": 1, "vbios": "96.00.01.00.01",
            "memory_mib": 81559, "virtualization": "none",
            "mig": {"current": "disabled", "pending": "enabled"},
            "ecc": {"current": "enabled", "pending": "enabled"},
            "reset_required": false, "mig_devices": [], "nvlink_partition": null
        })
    );
    let second = &report.json(0)["gpus"][1];
    assert_eq!((&second["reset_required"], &second["ecc"]), (&json!(true), &json!(null)));
    assert_eq!(
        second["mig_devices"][1],
        json!({"index": 1, "gpu_instance": 2, "compute_instance": 1, "memory_mib": 40448})
    );
    assert_eq!(
        report.json(1),
        json!({"partial": false, "gpus": [
            {"uuid": A, "used_mib": 1, "instances": [], "processes": []},
            {"uuid": B, "used_mib": 950, "instances": [{"gpu_instance": 2, "used_mib": 900}],
             "processes": [
                {"pid": 4100, "name": "trainer: rank 0", "gpu_instance": 2, "used_mib": 600},
                {"pid": 4200, "name": "python", "gpu_instance": 2, "used_mib": null}
            ]}
        ]})
    );
}

#[test]
fn text_and_xml_agree() {
    assert_eq!(read(&fixture("report.txt")).readings, read(&fixture("report.xml")).readings);
}

#[test]
fn a_list_that_could_not_be_seen_is_not_empty() {
    let none = "<processes></processes>";
    for xml in [
        xml_with(none, ""),
        xml_with(none, "<processes>N/A</processes>"),
        xml_with(none, "<processes>Insufficient Permissions</processes>"),
        xml_with(none, "<processes><process_info><pid>N/A</pid></process_info></processes>"),
        xml_with("<used>1 MiB", "<used>Insufficient Permissions"),
    ] {
        assert_eq!(read(&xml).body::<Processes>().gpus[0].processes, None);
    }
    let stuck = read(&xml_with("<current_mig>Disabled", "<current_mig>[GPU requires reset]"));
    let gpu = &stuck.body::<Devices>().gpus[0];
    assert_eq!((gpu.mig, &gpu.mig_devices, gpu.reset_required), (None, &None, Some(true)));
}

#[test]
fn only_an_old_driver_may_say_nothing_of_mig() {
    let mig = |xml: &str| read(xml).body::<Devices>().gpus[0].mig.map(|mode| mode.current);
    let silent = fixture("report.xml").replace("mig_mode>", "other>");
    assert_eq!(mig(&silent), None);
    assert_eq!(mig(&silent.replace("570.211.01", "430.26")), Some(Setting::Unsupported));
    assert_eq!(mig(&xml_with(">Disabled", ">N/A")), Some(Setting::Unsupported));
}

#[test]
fn a_vgpu_is_mig_backed_only_where_the_instance_is_its_own() {
    let kind = |xml: &str, at: usize| read(xml).body::<Devices>().gpus[at].virtualization.unwrap();
    let guest = xml_with("Pass-Through", "VGPU").replace("_mode>None", "_mode>VGPU");
    assert_eq!(kind(&guest, 0), Virtualization::Vgpu);
    assert_eq!(kind(&guest, 1), Virtualization::MigBackedVgpu);
    assert_eq!(kind(&guest.replace("Hopper", "Blackwell"), 1), Virtualization::Vgpu);
}

#[test]
fn a_cut_report_never_loses_a_process_unseen() {
    assert_eq!(cuts(fixture("report.xml").trim_end()).len(), 0);
    let text = fixture("report.txt");
    let whole = read(&text);
    for cut in cuts(&text) {
        // Truncated between two GPUs, it looks like the output of `-i`.
        assert_eq!((cut.body::<Devices>().attached, cut.notes.len()), (Some(2), 1));
        let [gpu] = &cut.body::<Processes>().gpus[..] else { panic!() };
        assert!(gpu.processes.is_none() || *gpu == whole.body::<Processes>().gpus[0]);
    }
    refused(&text.replacen("    Processes                     : None\n", "", 1), "no `Processes`");
}

#[test]
fn hostile_xml_is_refused() {
    assert_eq!(refused(&xml_with(".dtd\">", ".dtd\" [<!ENTITY a \"b\">]>"), "entities"), Some(2));
    refused(&xml_with("<pci>", &"<a b='/>'><!-- </a> -->".repeat(10_000)), "nested more than 64");
    assert_eq!(refused(&xml_with("<pci>", "a&b<pci>"), "bad XML").map(|line| line > 1), Some(true));
    let (open, close) = ("</process_name><!--<process_name>", "</process_name>--><process_name>");
    refused(&xml_with("rank 0", open).replace("python", close), "markup in a list");
}

#[test]
fn joined_reports_are_refused() {
    assert_eq!(refused(&fixture("report.xml").repeat(2), "second report"), Some(59));
    assert_eq!(refused(&fixture("report.txt").repeat(2), "second report"), Some(68));
}

#[test]
fn failures_and_the_summary_table_are_explained() {
    refused("No devices were found\n", "nvidia-smi failed");
    refused("\nNVIDIA-SMI has failed because it couldn't communicate\n", "nvidia-smi failed");
    refused("Tue Mar  3 10:00:00 2026\n+-----+\n| NVIDIA-SMI 570.211.01 |\n", "summary table");
}

#[test]
fn a_listing_keeps_mig_devices_under_their_gpu() {
    let text = format!(
        "GPU 0: A100 (PCIe) (UUID: {A})\n  MIG 1c.3g.40gb Device  1: (UUID: MIG-{A}/1/0)\nGPU 1: \
         L4 (UUID: {B})\n"
    );
    assert_eq!(
        read(&text).json(0),
        json!({"gpus": [
            {"uuid": A, "model": "A100 (PCIe)", "mig_devices":
                [{"index": 1, "uuid": format!("MIG-{A}/1/0"), "profile": "1c.3g.40gb"}]},
            {"uuid": B, "model": "L4", "mig_devices": []}
        ]})
    );
    assert_eq!(cuts(&text).len(), 7, "only cuts between lines are read");
    assert_eq!(
        refused(&format!("{text}Unable to determine the device handle\n"), "whole"),
        Some(4)
    );
}

#[test]
fn one_query_gives_devices_however_it_was_saved() {
    let plain = read(&format!(
        "uuid, driver_version, memory.total [MiB], mig.mode.current\n{A}, 580.126.09, 81559 MiB, \
         [N/A]\n{B}, 580.126.09, [Unknown Error], Enabled\n"
    ));
    let saved = read(&format!(
        "sep=;\n\"uuid\";\" driver_version\";memory.total \
         [MiB];mig.mode.current\n;;;\n\"{A}\";580.126.09;81559;[N/A]\n\n{B};580.126.09;;Enabled"
    ));
    assert_eq!(plain.readings, saved.readings);
    let [a, b] = &plain.body::<Devices>().gpus[..] else { panic!() };
    assert_eq!((a.memory_mib, &a.mig_devices), (Some(81559), &Some(vec![])));
    assert_eq!((b.memory_mib, &b.mig_devices, b.reset_required), (None, &None, None));
}

#[test]
fn a_log_gives_samples_and_no_cut_number() {
    let header = "timestamp, uuid, driver_version, utilization.gpu [%], memory.used [MiB]\n";
    let text = format!(
        "{header}2026/03/03 10:00:00.250, {A}, 580.1, 100 %, 512 MiB\n{header}2026/03/03 \
         10:00:30.250, {A}, 580.1, [N/A], 512\n"
    );
    let log = read(&text);
    assert_eq!(log.observed_at().unwrap(), "2026-03-03T08:00:30.25Z");
    assert_eq!(
        log.json(0),
        json!({"driver_loaded_at": null, "gpus": [{"uuid": A, "samples": [
            {"at": "2026-03-03T08:00:00.25Z", "utilization_percent": 100, "used_mib": 512},
            {"at": "2026-03-03T08:00:30.25Z", "utilization_percent": null, "used_mib": 512}
        ]}]})
    );
    let whole = &log.body::<Samples>().gpus[0].samples;
    for cut in cuts(&text.replace(" driver_version,", "").replace(" 580.1,", "")) {
        assert!(whole.starts_with(&cut.body::<Samples>().gpus[0].samples));
    }
    assert_eq!(refused(&text.replace("2026/03/03 10:00:30.250", "00:30.3"), "not a time"), Some(4));
}

#[test]
fn compute_apps_are_a_partial_list() {
    let header = "gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n";
    assert_eq!(read(header).json(0), json!({"partial": true, "gpus": []}));
    let text = format!("{header}{A}, 7, \"a, b, 20 MiB\n{A}, 8, c, [N/A]\n");
    assert_eq!(
        read(&text).json(0)["gpus"][0]["processes"],
        json!([
            {"pid": 7, "name": "\"a, b", "gpu_instance": null, "used_mib": 20},
            {"pid": 8, "name": "c", "gpu_instance": null, "used_mib": null}
        ])
    );
    cuts(&text);
    assert_eq!(refused(&format!("{text}{A}, 9\n"), "has 2 cells, not 4"), Some(4));
}

#[test]
fn tables_that_prove_nothing_are_explained() {
    refused(&format!("0, {A}, 5 %\n"), "not a header");
    refused("index, driver_version\n0, 580.1\n0, 580.1\n", "no `uuid` column");
    refused("pid, process_name\n7, a\n", "no `uuid` column");
    refused("uuid, driver_version\n", "no complete row");
    refused(&format!("uuid, name\n{A}, L4\n"), "neither");
}

#[test]
fn the_drivers_version_has_two_names() {
    let whole = read(&fixture("report.xml")).readings;
    for text in [
        fixture("report.xml").replace("driver_version", "kmd_version"),
        fixture("report.txt").replace("Driver Version", "KMD Version") + "  \n",
        xml_with("570.211.01", "570.211.01 [Deprecated]"),
    ] {
        assert_eq!(read(&text).readings, whole);
    }
    let query = read(&format!("uuid, kmd_version\n{A}, 610.43.02\n"));
    assert_eq!(query.json(0)["driver_version"], "610.43.02");
}
