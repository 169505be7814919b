//! HECVAT's earlier editions, K-12CVAT and NVIDIA's requirements, with invented questions.

use poolproof_testkit::shell::{Shell, corpus};
use rust_xlsxwriter::Workbook;

use super::files::sheet;
use super::{by_id, evaluate};

/// The sheet that the vendor fills, its first rows, the edition, and its ids for tenancy and encryption.
const EDITIONS: [(&str, &[&str], &str, [&str; 2]); 4] = [
    (
        "HECVAT - Full",
        &["A toolkit (HECVAT) - Full||||Version 2.11"],
        "hecvat-full-2.11",
        ["DATA-01", "DATA-04"],
    ),
    (
        "HECVAT - Full | Vendor Response",
        &["Use the arrow keys. Questions start in row 5.", "HECVAT - Full||||Version 3.06"],
        "hecvat-full-3",
        ["DATA-01", "DATA-04"],
    ),
    ("HECVAT - Lite", &["HECVAT - Lite||||Version 3.01"], "hecvat-lite-3", ["HLDA-01", "HLDA-03"]),
    (
        "CoSN K-12CVAT",
        &["A K-12 toolkit||||Version 4.1"],
        "k12cvat-lite-4.1",
        ["HLDA-01", "HLDA-03"],
    ),
];

#[test]
fn each_edition_is_read_by_its_own_ids_from_the_vendors_sheet() {
    let shell = Shell::with_small_demo(&["research"]);
    for (name, titles, edition, [tenancy, encryption]) in EDITIONS {
        let rows = |answer: &str| {
            vec![
                "GNRL-01|Your name|Acme".to_owned(),
                " Data||Vendor Answers|Additional Information|Guidance".to_owned(),
                format!(
                    "{tenancy}|Is each customer separate, as a single tenant?|1) {answer}|We use walls."
                ),
                format!("{encryption}|Is stored data encrypted?|{answer}"),
                "DATA-19|Is a lone tenant's tape shredded?|No".to_owned(),
            ]
        };
        let (own, repeated, mut book) = (rows("Yes"), rows("No"), Workbook::new());
        sheet(&mut book, "Introduction", &["This follows HECVAT 1.06."]);
        sheet(
            &mut book,
            name,
            &Vec::from_iter(titles.iter().copied().chain(own.iter().map(String::as_str))),
        );
        for other in ["Analyst Report", "Summary Report", "Standards Crosswalk", "Unforeseen"] {
            sheet(&mut book, other, &Vec::from_iter(repeated.iter().map(String::as_str)));
        }
        book.save(shell.path("vendor.xlsx")).unwrap();

        let judged = evaluate(&shell, "vendor.xlsx");
        let status = by_id(&judged, "status");
        assert_eq!(judged["edition"], edition);
        // A shared pool refutes separation, and only fails to show that single tenancy is on offer.
        let expected = if edition.ends_with('3') { "out-of-scope" } else { "contradicted" };
        assert_eq!(
            [&status[tenancy], &status[encryption], &status["DATA-19"]],
            [expected, "unevidenced", "out-of-scope"],
            "{edition}"
        );
        assert_eq!(by_id(&judged, "comment")[tenancy], "We use walls.");
        assert!(
            by_id(&judged, "rules").len() == 4 && judged["warnings"] == serde_json::json!([]),
            "{judged}"
        );
    }
}

/// The statuses of NVIDIA's ids, if each is answered yes.
fn yes_to_all(shell: &Shell, guide: &str, pool: &str) -> Vec<String> {
    let export = format!("poolproof questionnaire export --questions '{guide}' --format markdown");
    shell.run(&format!("{export} | sed 's/|  |  |/| Yes |  |/' >answers.md")).exits(0);
    let statuses = by_id(
        &evaluate(shell, &format!("answers.md --questions '{guide}' --pool {pool}")),
        "status",
    );
    statuses
        .iter()
        .filter(|(id, _)| !id.starts_with("GPU"))
        .map(|(id, status)| format!("{id} {status}"))
        .collect()
}

#[test]
fn nvidias_requirements_are_asked_in_the_words_of_the_users_copy() {
    let shell = Shell::with_small_demo(&["clinical", "research"]);
    let guide = "version: 2.3.1\nrequirements:
  - { req_id: CNP05, area: Tags, description: Things have tags. }
  - { req_id: SEC11, description: Tenants are separate. }
  - { req_id: SEC21, description: Memory is sanitized. }\n";
    shell.write("guide.yaml", guide);
    assert_eq!(
        yes_to_all(&shell, "guide.yaml", "clinical"),
        ["SEC11 partly-supported", "SEC21 partly-supported"]
    );
    assert_eq!(yes_to_all(&shell, "guide.yaml", "research")[0], "SEC11 contradicted");
    assert!(shell.read("answers.md").contains("Memory is sanitized."));
    for (text, saying) in [
        (guide.replace("Memory is sanitized", "Doors are locked"), "SEC21 does not ask what"),
        (guide.replace("SEC", "ABC"), "none of the known ids"),
        ("questions: []".to_owned(), "your own questions go in TOML"),
    ] {
        shell.write("guide.yaml", text);
        shell.run("poolproof questionnaire export --questions guide.yaml").refuses(saying);
    }
}

#[test]
#[ignore = "needs POOLPROOF_CORPUS"]
fn each_id_is_in_nvidias_real_list() {
    let guide = corpus().join("platforms/requirements/nvidia-ai-clouds-2.3.1.yaml");
    let statuses =
        yes_to_all(&Shell::with_small_demo(&["clinical"]), guide.to_str().unwrap(), "clinical");
    let ids = Vec::from_iter(statuses.iter().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        ids,
        ["CAP04", "CNP09", "SDN04", "SEC07", "SEC11", "SEC12", "SEC20", "SEC21", "SEC22"]
    );
    // No rule asks this dedicated pool for a root of trust, and the buyer does.
    assert!(statuses.contains(&"SEC22 unevidenced".to_owned()), "{statuses:?}");
    assert!(statuses.contains(&"SEC21 partly-supported".to_owned()), "{statuses:?}");
}
