//! Workbooks in the layouts of CAIQ and HECVAT, with invented questions, and as people save them.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use poolproof_testkit::shell::Shell;
use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
use zip::write::SimpleFileOptions;

use super::{by_id, evaluate, statuses};

/// The files of a ZIP archive.
pub(crate) type Parts = BTreeMap<String, Vec<u8>>;

pub(crate) fn parts(shell: &Shell, file: &str) -> Parts {
    let mut archive =
        zip::ZipArchive::new(Cursor::new(std::fs::read(shell.path(file)).unwrap())).unwrap();
    let count = archive.len();
    let part = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.name().unwrap().into_owned(), bytes)
    };
    (0..count).map(part).collect()
}

pub(crate) fn zipped(parts: &Parts) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in parts {
        archive
            .start_file(path.as_str(), SimpleFileOptions::default().compression_level(Some(1)))
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(super) fn sheet<'a>(
    workbook: &'a mut Workbook,
    name: &str,
    rows: &[&str],
) -> &'a mut Worksheet {
    let sheet = workbook.add_worksheet().set_name(name).unwrap();
    for (row, line) in (0..).zip(rows) {
        for (column, text) in (0..).zip(line.split('|')) {
            sheet.write_string(row, column, text).unwrap();
        }
    }
    sheet
}

const CAIQ_ROWS: [&str; 7] = [
    "IVS-06.1|Is each\ntenant separate?|Yes|CSP-owned|We use walls.",
    "TVM-06.1|Does somebody run a penetration test?|Yes|CSP-owned",
    "CCC-06.1|Is there a baseline?|Yes|CSC-owned",
    "CEK-03.1|Is data encrypted?|No",
    "DCS-06.1|Is every asset on a list?|",
    "IVS-04.1|Are the VLANs numbered?|Yes",
    "A&A-01.1|Is there an audit plan?|NA",
];
/// On the demo's `research`.
const CAIQ_RESULTS: [(&str, &str); 7] = [
    ("IVS-06.1", "contradicted"),
    ("TVM-06.1", "partly-supported"),
    ("CCC-06.1", "unanswered"),
    ("CEK-03.1", "admitted-gap"),
    ("DCS-06.1", "unanswered"),
    ("IVS-04.1", "out-of-scope"),
    ("A&A-01.1", "out-of-scope"),
];

fn expected(results: &[(&str, &str)]) -> BTreeMap<String, String> {
    results.iter().map(|(id, status)| ((*id).to_owned(), (*status).to_owned())).collect()
}

/// Writes `caiq4.xlsx`, `caiq3.xlsx` and `hecvat.xlsx`.
fn write_standards(shell: &Shell) {
    let mut book = Workbook::new();
    sheet(&mut book, "Introduction", &["This takes the place of CAIQ v3.1."]);
    let header = "Question ID|Question|CSP CAIQ Answer|SSRM Control Ownership|CSP Implementation Description (Optional/Recommended)|\
                  CSC Responsibilities  (Optional/Recommended)|||CCM Control ID";
    let rows = [&["v4.0.3", header][..], &CAIQ_ROWS, &["End of Standard"]].concat();
    let questions = sheet(&mut book, "CAIQv4.0.3", &rows);
    questions.merge_range(0, 1, 0, 3, "A TITLE 4.0.3", &Format::new()).unwrap();
    questions.merge_range(2, 8, 4, 8, "IVS-06", &Format::new()).unwrap();
    questions
        .merge_range(2, 2, 3, 2, "Yes", &Format::new())
        .unwrap()
        .write_string(1_000_000, 16_000, "far")
        .unwrap();
    book.save(shell.path("caiq4.xlsx")).unwrap();

    let mut book = Workbook::new();
    let rows = [
        "A title",
        "Control Domain|Control ID|Question ID|Control Specification|Consensus Assessment Questions|Consensus Assessment Answers|||Notes",
        "",
        "|||||Yes|No|Not Applicable",
        "A domain|AAC-03|AAC- 03.1|Some prose|Is one tenant isolated from the next?|x",
        "|AAC-02|AAC-02.2||Is there a penetration test?||X",
        "|IVS-06|IVS-06.1||Do you give tenants advice?|x",
        "|EKM-03|EKM-03.1||Do you encrypt?|x|x",
        "|CCC-04|CCC-04.1||Is all software authorised?",
    ];
    sheet(&mut book, "CSA CAIQ v3.0.1", &rows);
    book.save(shell.path("caiq3.xlsx")).unwrap();

    let mut book = Workbook::new();
    let (title, section) = (
        "HECVAT, a part|||||Version 4.1.4",
        " A section||Answer|Additional Information|Guidance|Analyst Notes",
    );
    sheet(
        &mut book,
        "START HERE",
        &[
            "A note",
            title,
            " General",
            "GNRL-01|What is your name?|Acme",
            section,
            "REQU-01|Is it hosted?|Yes",
        ],
    );
    let rows = [
        "A note",
        title,
        section,
        "GNRL-01|What is your name?|",
        "DATA-19|Can a tenant be alone?|Yes",
        " More||Answer",
        "DATA-03||Yes",
        "VULN-04|Has an outsider assessed it?*|",
    ];
    sheet(&mut book, "Product", &rows)
        .write_formula(6, 1, Formula::new("=Questions!B1").set_result("Is data encrypted?"))
        .unwrap();
    sheet(&mut book, "Institution Evaluation", &[section, "DATA-03|Is data encrypted?|No"]);
    sheet(&mut book, "Questions", &["DATA-03|Is data encrypted?|No"]).set_hidden(true);
    book.save(shell.path("hecvat.xlsx")).unwrap();
}

#[test]
fn the_standard_workbooks_are_read_by_their_editions() {
    let shell = Shell::with_small_demo(&["research"]);
    write_standards(&shell);
    let caiq = evaluate(&shell, "caiq4.xlsx");
    assert_eq!(
        (by_id(&caiq, "status"), caiq["edition"].as_str()),
        (expected(&CAIQ_RESULTS), Some("caiq-4.0"))
    );
    assert!(caiq["warnings"][0].as_str().unwrap().starts_with("IVS-04.1 does not ask"));
    let third = [
        ("AAC-03.1", "contradicted"),
        ("AAC-02.2", "admitted-gap"),
        ("IVS-06.1", "out-of-scope"),
        ("EKM-03.1", "unanswered"),
        ("CCC-04.1", "unanswered"),
    ];
    assert_eq!(statuses(&shell, "caiq3.xlsx", "research"), expected(&third));
    let hecvat = [
        ("GNRL-01", "out-of-scope"),
        ("REQU-01", "out-of-scope"),
        ("DATA-19", "out-of-scope"),
        ("DATA-03", "unevidenced"),
        ("VULN-04", "unanswered"),
    ];
    assert_eq!(statuses(&shell, "hecvat.xlsx", "research"), expected(&hecvat));

    // The same id is the penetration test in 4.0, and something else in 4.1.
    let table = "| # | Question | Answer |\n|:-|-|-|\n| TVM-06.1 | A penetration test? | Yes |\n| **TVM‑07.1** | A penetration test? | YES |\n";
    for (title, test) in [
        ("CAIQ Lite v4.0.3", "TVM-06.1"),
        ("CAIQ v4.1.0", "TVM-07.1"),
        ("AI-CAIQ v1.1.0", "TVM-07.1"),
    ] {
        shell.write("q.md", format!("# Our {title}\n\n{table}"));
        let mut status = statuses(&shell, "q.md", "research");
        assert_eq!(status.remove(test).unwrap(), "partly-supported", "{title}");
        assert_eq!(Vec::from_iter(status.values()), ["out-of-scope"]);
    }
    shell.write("q.md", table);
    shell
        .run("poolproof questionnaire evaluate q.md")
        .refuses("does not say which edition")
        .refuses("--edition");
    assert_eq!(
        by_id(&evaluate(&shell, "q.md --edition caiq-4.1"), "status")["TVM-07.1"],
        "partly-supported"
    );

    let odd = "CAIQ 4.0.3\nNo.,ID,Question,Yes,No,N/A,Notes\n1,IVS-06.1,Are multi-tenant hosts patched?,x,,,\"A table:\n|-|-|\n\"\n\
               2,CEK-03.1,Do you encrypt?,x\n,ID,Question,Status\n,TVM-06.1,A penetration test?,No\n";
    shell.write("odd.csv", odd);
    let odd = evaluate(&shell, "odd.csv");
    assert_eq!(
        by_id(&odd, "status"),
        expected(&[
            ("IVS-06.1", "out-of-scope"),
            ("CEK-03.1", "unevidenced"),
            ("TVM-06.1", "unanswered")
        ])
    );
    assert_eq!(odd["warnings"][1], "no column is headed `Answer` above TVM-06.1");

    for (file, id) in [("caiq4", "DCS-06.1"), ("caiq3", "CCC-04.1")] {
        shell
            .run(&format!(
                "poolproof questionnaire answer {file}.xlsx --out filled-{file}.xlsx --at $AT"
            ))
            .prints("Answered 1 question");
        assert_eq!(
            statuses(&shell, &format!("filled-{file}.xlsx"), "research")[id],
            "partly-supported"
        );
    }
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    let shell = Shell::with_small_demo(&["research"]);
    let header = "Question ID|Question|Answer|Control Ownership|Notes";
    let table = |delimiter: &str, order: [usize; 5]| -> String {
        let line = |row: &str| {
            let cells: Vec<_> = row.split('|').collect();
            order.map(|at| format!("\"{}\"", cells.get(at).unwrap_or(&""))).join(delimiter) + "\n"
        };
        "CAIQ v4.0.3, as we answered it\n\n".to_owned()
            + &[header].into_iter().chain(CAIQ_ROWS).map(line).collect::<String>()
    };
    let clean = table(",", [0, 1, 2, 3, 4]);
    let windows = clean
        .replace("\"Yes\"", "\"Yes ~ because\"")
        .bytes()
        .map(|byte| if byte == b'~' { 0x96 } else { byte })
        .collect();
    let markdown = [header, "-|-|-|-|-"]
        .into_iter()
        .chain(CAIQ_ROWS)
        .map(|row| row.replace('\n', "<br>") + "\r\n");
    let variants: [Vec<u8>; 9] = [
        clean.clone().into(),
        format!("sep=;\r\n{}", table(";", [4, 2, 3, 1, 0])).into(),
        format!("\u{feff}{}", table("\t", [1, 0, 2, 3, 4]))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        clean.to_lowercase().into(),
        clean.to_uppercase().replace('\n', "\r").into(),
        clean.replace("\"Yes\"", "\" y \"").replace("\"No\"", "N").replace("\"NA\"", "n/a").into(),
        clean.replace("each\nt", "eacht").into(),
        windows,
        format!("# CAIQ v4.0.3\r\n\r\n{}", markdown.collect::<String>()).into(),
    ];
    for (number, bytes) in variants.iter().enumerate() {
        shell.write("q.txt", bytes);
        assert_eq!(
            statuses(&shell, "q.txt", "research"),
            expected(&CAIQ_RESULTS),
            "variant {number}"
        );
        shell
            .run(&format!("poolproof questionnaire answer q.txt --out {number}.txt --at $AT"))
            .exits(0);
        let filled = [&CAIQ_RESULTS[..], &[("DCS-06.1", "partly-supported")]].concat();
        assert_eq!(
            statuses(&shell, &format!("{number}.txt"), "research"),
            expected(&filled),
            "variant {number}"
        );
    }
}

#[test]
fn what_is_no_questionnaire_is_refused() {
    let shell = Shell::new();
    let archive = |path: &str, bytes: Vec<u8>| zipped(&[(path.to_owned(), bytes)].into());
    let ods = |rows: &str| {
        archive("content.xml", format!("<d xmlns:t='t'><t:table>{rows}</t:table></d>").into())
    };
    let repeated = "<t:table-row t:number-rows-repeated='999999999'><t:table-cell t:number-columns-repeated='9999'><t:p>x</t:p></t:table-cell></t:table-row>";
    let cases = [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), "password"),
        (archive("META-INF/manifest.xml", b"<manifest:encryption-data/>".to_vec()), "password"),
        (archive("xl/workbook.xml", vec![b' '; 257 << 20]), "zip bomb"),
        (ods(repeated), "far more cells"),
        (ods(&"<t:a>".repeat(100_000)), "nested too deeply"),
        (b"PK\x03\x04 cut short".to_vec(), "not a complete workbook"),
        (b"%PDF-1.7".to_vec(), "PDF"),
        (Vec::new(), "no questions"),
        ((0..=255).cycle().take(5000).collect(), "no questions"),
    ];
    for (bytes, saying) in cases {
        shell.write("q.xlsx", bytes);
        shell.run("poolproof questionnaire evaluate q.xlsx").refuses(saying);
    }
}

#[test]
#[ignore = "needs LibreOffice"]
fn libreoffice_saves_what_evaluates_the_same() {
    let shell = Shell::with_small_demo(&["research"]).and_workbook();
    write_standards(&shell);
    let convert = |to: &str, files: &str| {
        let office = "soffice -env:UserInstallation=file://$PWD/profile --headless";
        shell.run(&format!("{office} --convert-to {to} --outdir {to} {files}")).exits(0);
    };
    shell.run("poolproof questionnaire export --out blank.xlsx; poolproof questionnaire answer blank.xlsx --out filled.xlsx --at $AT").exits(0);
    for to in ["xlsx", "ods"] {
        convert(to, "*.xlsx");
        for name in ["research", "filled", "caiq4", "caiq3", "hecvat"] {
            let (saved, original) = (
                evaluate(&shell, &format!("{to}/{name}.{to}")),
                evaluate(&shell, &format!("{name}.xlsx")),
            );
            assert_eq!(saved["answers"], original["answers"], "{name}.{to}");
        }
        shell
            .run(&format!(
                "poolproof questionnaire answer {to}/blank.{to} --out again.{to} --at $AT"
            ))
            .exits(0);
        convert("xlsx", &format!("again.{to}"));
        assert_eq!(
            evaluate(&shell, "xlsx/again.xlsx")["answers"],
            evaluate(&shell, "filled.xlsx")["answers"]
        );
    }
    // A repair would have dropped the drop-downs.
    let sheet = &parts(&shell, "xlsx/again.xlsx")["xl/worksheets/sheet2.xml"];
    assert!(String::from_utf8_lossy(sheet).contains("Yes,No,N/A"));
}
