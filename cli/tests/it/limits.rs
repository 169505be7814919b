//! Each limit on input, just at it and just beyond, under a cap on memory and on time.

use serde_json::{Value, json};

use crate::shell::{Ran, Shell};

const MIB: usize = 1 << 20;

/// The allocator asks for far more than it uses, unless it is told not to. Unoptimised, Cedar's
/// parser needs a larger stack for the deepest rule than a thread has.
fn capped(shell: &Shell, mib: usize, command: &str) -> Ran {
    let ran = shell.run(&format!(
        "ulimit -d {} -t 300; RUST_MIN_STACK=16000000 MIMALLOC_ARENA_RESERVE=32MiB RAYON_NUM_THREADS=2 poolproof {command}",
        mib << 10
    ));
    assert!(ran.code <= 2, "{command}: {ran:?}");
    ran
}

/// `write` makes the input of a size. Only the larger may be refused, and with these words.
#[track_caller]
fn bounded(limit: usize, write: impl Fn(usize), run: impl Fn() -> Ran, saying: &str) {
    for (size, is_refused) in [(limit, false), (limit + 1, true)] {
        write(size);
        let ran = run();
        let said = format!("{}{}", ran.out, ran.err);
        assert_eq!(said.contains(saying), is_refused, "at {size}: {said:.2000}");
    }
}

fn padded(text: &str, size: usize) -> String {
    text.to_owned() + &" ".repeat(size - text.len())
}

fn site() -> Shell {
    let shell = Shell::new();
    shell.run("poolproof init --node n1").exits(0);
    shell.write("one.yaml", "kind: architecture\npool: gpus\n");
    shell
        .run("poolproof sign one.yaml --observed-at now --key keys/operator.key >one.json")
        .exits(0);
    shell
}

#[test]
fn sizes_of_files() {
    let shell = site();
    let key = shell.read("keys/operator.pub");
    let verify = || capped(&shell, 256, "verify envelope one.json --key key.pub");
    bounded(MIB, |size| shell.write("key.pub", padded(&key, size)), verify, "larger than 1 MiB");
    let lint = || capped(&shell, 256, "policy lint rule.cedar");
    bounded(MIB, |size| shell.write("rule.cedar", padded("//", size)), lint, "larger than 1 MiB");
    let check = || capped(&shell, 256, "check");
    bounded(
        2 * MIB,
        |size| shell.write("references/reply", padded("", size)),
        check,
        "larger than 2 MiB",
    );
    let evaluate = || capped(&shell, 512, "questionnaire evaluate answers.csv");
    bounded(
        8 * MIB,
        |size| shell.write("answers.csv", padded("ID,Question,Answer\n", size)),
        evaluate,
        "far larger than a questionnaire",
    );
}

#[test]
#[ignore = "needs 3 GiB of memory, and minutes"]
fn sizes_of_large_files() {
    let shell = site();
    let envelope = shell.read("one.json");
    let write = |size: usize| {
        shell.write("large.json", padded(envelope.trim().trim_end_matches('}'), size - 1) + "}")
    };
    bounded(
        64 * MIB,
        write,
        || capped(&shell, 512, "verify envelope large.json --key keys/operator.pub"),
        "larger than 64 MiB",
    );
    let sparse = |name: &'static str| {
        let shell = &shell;
        move |size: usize| drop(shell.run(&format!("truncate -s {size} {name}")).exits(0))
    };
    sparse("evidence/large")((1 << 30) + 1);
    capped(&shell, 256, "check").prints("larger than 1024 MiB");
    sparse("large.xml")((4 << 30) + 1);
    capped(&shell, 256, "init --site other --from large.xml").refuses("larger than 4096 MiB");
    let config = shell.read("poolproof.toml") + "#";
    bounded(
        64 * MIB,
        |size| shell.write("poolproof.toml", padded(&config, size)),
        || capped(&shell, 2048, "explain"),
        "larger than 64 MiB",
    );
}

#[test]
fn counts() {
    let shell = site();
    let envelope: Value = serde_json::from_str(&shell.read("one.json")).unwrap();
    let write = |count| {
        let mut envelope = envelope.clone();
        envelope["signatures"] = json!(vec![&envelope["signatures"][0]; count]);
        shell.write("many.json", envelope.to_string());
    };
    bounded(
        16,
        write,
        || capped(&shell, 256, "verify envelope many.json --key keys/operator.pub"),
        "more than 16",
    );

    shell.run("poolproof key ca ca").exits(0);
    let sign =
        || capped(&shell, 256, "sign one.yaml --observed-at now --key ca.key --cert chain.pem");
    bounded(
        8,
        |count| shell.write("chain.pem", shell.read("ca.pem").repeat(count)),
        sign,
        "more than 8",
    );

    let report = json!({ "evidence": "AA==", "certificate": "" });
    let verify = || capped(&shell, 256, &format!("verify gpu reports.json --nonce {:064}", 0));
    bounded(
        256,
        |count| shell.write("reports.json", json!(vec![&report; count]).to_string()),
        verify,
        "1 to 256",
    );

    let rows = |count| (0..count).map(|at| format!("Q-{at},Is it so?,Yes\n")).collect::<String>();
    let evaluate = || capped(&shell, 512, "questionnaire evaluate answers.csv");
    bounded(
        10_000,
        |count| shell.write("answers.csv", format!("ID,Question,Answer\n{}", rows(count))),
        evaluate,
        "more than 10000 questions",
    );

    let write = |count| {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        (0..count).for_each(|_| _ = workbook.add_worksheet());
        workbook.save(shell.path("sheets.xlsx")).unwrap();
    };
    bounded(
        64,
        write,
        || capped(&shell, 256, "questionnaire evaluate sheets.xlsx"),
        "more than 64 sheets",
    );
}

#[test]
#[ignore = "needs a GiB of memory, and minutes"]
fn large_counts() {
    let shell = site();
    let write =
        |count| shell.write("poolproof.toml", format!("[pools.gpus]\nnodes = ['n[1-{count}]']"));
    bounded(1_000_000, write, || capped(&shell, 1024, "explain"), "more than 1000000 names");
    let rows = |count: usize| {
        (0..count).map(|at| format!("{},1\n", 1_700_000_000 + 60 * at)).collect::<String>()
    };
    let import = || capped(&shell, 512, "import csv series.csv --as congestion --pool gpus");
    bounded(
        100_000,
        |count| shell.write("series.csv", format!("time,marks\n{}", rows(count))),
        import,
        "look for a stray time",
    );
}

#[test]
fn nesting() {
    let shell = site();
    let nested = |open: &str, close: &str, depth: usize| open.repeat(depth) + &close.repeat(depth);
    for name in ["deep.json", "deep.yaml"] {
        let write = |depth: usize| {
            shell.write(
                name,
                format!(
                    "{}\"kind\": {}{}",
                    if name == "deep.json" { "{" } else { "" },
                    nested("[", "]", depth - 1),
                    if name == "deep.json" { "}" } else { "" }
                ),
            )
        };
        bounded(
            64,
            write,
            || capped(&shell, 256, &format!("sign {name} --key keys/operator.key")),
            "nested",
        );
    }
    let write = |depth: usize| {
        shell.write(
            "deep.xml",
            format!("<nvidia_smi_log>{}</nvidia_smi_log>", nested("<a>", "</a>", depth - 1)),
        )
    };
    bounded(
        64,
        write,
        || capped(&shell, 256, "import nvidia-smi deep.xml --pool gpus --node n1"),
        "nested",
    );
    // Cedar counts three levels besides the brackets.
    let rule = |depth: usize| {
        format!(
            "forbid (principal, action, resource) when {{ {}true{} }};",
            "(".repeat(depth - 3),
            ")".repeat(depth - 3)
        )
    };
    bounded(
        64,
        |depth| shell.write("deep.cedar", rule(depth)),
        || capped(&shell, 256, "policy lint deep.cedar"),
        "depth",
    );
}
