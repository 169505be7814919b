//! The report, as a page and as OSCAL.

use poolproof_testkit::fleet::Fleet;
use poolproof_testkit::shell::{Shell, corpus};
use serde_json::{Value, json};

use super::{all_yes, pack};

pub(super) const CHROMIUM: &str = "chromium --headless --no-sandbox --disable-gpu --user-data-dir=$PWD/profile --allow-file-access-from-files \
    --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND'";
const POOLS: [&str; 5] = ["clinical", "research", "serving", "training", "trial"];

#[test]
fn the_page_shows_the_verdict_and_a_providers_text_stays_text() {
    let hostile = "</title></svg><script>alert(1)</script><img src=x>\"'";
    let fleet =
        Fleet::of(&["trial"]).set("maintenance", "trial", "/events/0/title", json!(hostile));
    let shell = &fleet.shell;
    shell.run("rm -r evidence").exits(0);
    shell.write("evidence/all.jsonl", fleet.lines().join("\n"));
    all_yes(shell, "restricted");
    let quoted = hostile.replace('"', "\"\"");
    shell.write(
        "all.csv",
        shell.read("all.csv").replace(",Yes,,", &format!(",Yes,\"{quoted}\","))
            + &format!("\"{quoted}\",,\"{quoted}?\",\"{quoted}\""),
    );
    let page = shell.run("poolproof report --questionnaire all.csv --at $AT").exits(1).out;
    for part in [
        "disqualified",
        "What to do first",
        "Nodes and rules",
        "Soak: all-reduce bandwidth",
        "network_floor_percent 90",
        "class=\"window\"",
        "Production: retransmits",
        "NIST SP 800-53",
        "CSA CCM",
        "CIS Controls",
        "&lt;script&gt;",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(
        ["<script", "<img", "<link", "url(", "http://", "https://"]
            .iter()
            .all(|text| !page.contains(text))
    );

    let trust = pack(shell, "trial");
    shell
        .run(&format!("poolproof report trial.zip {trust} --at 2026-09-03T09:00:00Z"))
        .exits(1)
        .prints("is 2 days old")
        .prints("Soak: storage P99");
    shell.run("poolproof report trial.zip --at $AT").refuses("you have not trusted");
}

#[test]
fn oscal_is_repeatable_and_its_references_hold() {
    let shell = Shell::with_small_demo(&POOLS);
    let write = || shell.run("poolproof report --format oscal --at $AT").exits(1);
    assert_eq!(write().out, write().out);
    let results = write().json()["assessment-results"]["results"].take();
    for result in results.as_array().unwrap() {
        let observed: Vec<_> = result["observations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|observation| &observation["uuid"])
            .collect();
        let related = result["findings"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|finding| finding["related-observations"].as_array().unwrap());
        assert!(
            related.clone().count() > 20
                && related
                    .into_iter()
                    .all(|reference| observed.contains(&&reference["observation-uuid"]))
        );
    }
    let status = |pool: usize, control: &str| -> Value {
        let mut findings = results[pool]["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["target"]["target-id"] == format!("{control}_obj")).unwrap()
            ["target"]["status"]
            .clone()
    };
    assert_eq!(status(0, "si-2"), json!({ "state": "satisfied" }));
    assert_eq!(
        [&status(1, "si-2")["reason"], &status(1, "ia-3.4")["reason"]],
        ["fail", "no-evidence"]
    );
}

#[test]
#[ignore = "needs check-jsonschema, trestle and POOLPROOF_CORPUS"]
fn oscal_validates() {
    let shell = Shell::with_small_demo(&POOLS);
    let schema = corpus().join("audit/oscal-schema/1.2.1/oscal_assessment-results_schema.json");
    shell.run("mkdir trestle; cd trestle; trestle init").exits(0);
    for (name, options) in [
        ("all", "--at $AT"),
        ("stale", "--at 2030-01-01T00:00:00Z"),
        ("general", "--class general --at $AT"),
    ] {
        let file = format!("assessment-results/{name}/assessment-results.json");
        assert!(
            shell
                .run(&format!("poolproof report --format oscal {options} --out trestle/{file}"))
                .code
                < 2
        );
        shell
            .run(&format!(
                "cd trestle; check-jsonschema --schemafile {} {file}; trestle validate -f {file}",
                schema.display()
            ))
            .exits(0);
    }
}

#[test]
#[ignore = "needs Chromium and pdftotext"]
fn the_page_fits_wide_narrow_and_on_paper() {
    let shell = Shell::with_small_demo(&["trial"]);
    all_yes(&shell, "restricted");
    shell.run("poolproof report --questionnaire all.csv --at $AT --out 2.html").exits(1);
    // Of 2,000 nodes every seventh is silent, so that their list is long.
    let large = "poolproof demo --out large --gpus 21328 --at $AT >/dev/null; rm $(printf 'large/evidence/clinical/gpu-%03d.jsonl ' $(seq 1 7 2000))
                 poolproof report --site large --pool clinical --at $AT --out 2000.html";
    shell.run(large).exits(1);
    for (page, saying) in [("2", "0 of 2 nodes"), ("2000", "1714 of 2000 nodes")] {
        // The report runs no script, so a page around it does the measuring.
        let frames = [1280, 360]
            .map(|width| format!("<iframe src={page}.html width={width} height=900></iframe>"))
            .concat();
        let measure = "document.title = [0, 1].map(i => frames[i].document.documentElement).map(it => it.scrollWidth - it.clientWidth)";
        shell.write("frames.html", format!("<body onload='{measure}'>{frames}"));
        shell.run(&format!("{CHROMIUM} --dump-dom frames.html")).prints("<title>0,0</title>");
        let printed = shell
            .run(&format!("{CHROMIUM} --print-to-pdf=r.pdf {page}.html; pdftotext r.pdf -"))
            .exits(0);
        let pages = printed
            .prints(saying)
            .prints("What to do first")
            .prints("telemetry.unattributed")
            .prints("CIS Controls")
            .out
            .matches('\u{c}')
            .count();
        assert!((2..15).contains(&pages), "{pages} pages");
    }
}
