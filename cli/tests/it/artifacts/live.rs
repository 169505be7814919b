//! What the real signing tools write. Nothing here leaves this machine.

use poolproof_testkit::shell::{Shell, blocks, page};

const KEY: &str = r#"export COSIGN_PASSWORD= HOME=$PWD
    cosign generate-key-pair >&2
    offline='--key cosign.key --use-signing-config=false --tlog-upload=false --yes'
    echo '{"runDetails":{"builder":{"id":"ci"}},"buildDefinition":{"buildType":"make"}}' > build.json
"#;

/// Starts a registry for the rest of the script, and pushes `$image` to it.
const REGISTRY: &str = r#"mkfifo log
    crane registry serve --address 127.0.0.1:0 > log 2>&1 &
    trap "kill $!" EXIT
    exec 3< log; read -r banner <&3; cat <&3 > /dev/null &
    tar -cf layer.tar build.json
    image=$(crane append -f layer.tar -t "localhost:${banner##* }/app")
"#;

#[test]
#[ignore = "needs cosign"]
fn cosign_signs_and_attests_a_file() {
    let shell = Shell::new();
    let sign = "echo tree > tree.sif
        cosign sign-blob $offline --bundle plain.json tree.sif
        cosign attest-blob $offline --type slsaprovenance1 --predicate build.json --bundle built.json tree.sif";
    shell.run(&format!("{KEY}{sign}")).exits(0);
    for arguments in ["plain.json", "built.json --builder ci"] {
        let verify = format!("poolproof verify bundle {arguments} --key cosign.pub --artifact");
        shell.run(&format!("{verify} tree.sif")).exits(0);
        shell.run(&format!("{verify} build.json")).exits(1).prints("it is about");
    }
}

#[test]
#[ignore = "needs cosign, crane and oras"]
fn cosign_signs_an_image_in_each_of_its_formats() {
    let manual = page("artifacts.md");
    let saves =
        blocks(&manual).into_iter().find(|(_, text)| text.starts_with("oras cp")).unwrap().1;
    for (save, is_new) in saves.lines().zip([true, false]) {
        let shell = Shell::new();
        let sign = format!(
            "offline+=' --new-bundle-format={is_new}'
            cosign sign $offline $image
            cosign attest $offline --type slsaprovenance1 --predicate build.json $image
            {}",
            save.replace("IMAGE", "$image")
        );
        shell.run(&format!("{KEY}{REGISTRY}{sign}")).exits(0);
        let verify = "poolproof verify image saved --key";
        shell.run(&format!("{verify} cosign.pub")).exits(0).prints("a plain signature");
        shell.run(&format!("{verify} cosign.pub --builder ci")).exits(0);
        shell.run(&format!("poolproof key new other; {verify} other.pub")).exits(1);
    }
}

#[test]
#[ignore = "needs openssl and model_signing"]
fn model_signing_approves_a_model_as_the_manual_says() {
    let shell = Shell::with_demo();
    let manual = page("artifacts.md");
    let blocks = blocks(&manual);
    let block = |start: &str| blocks.iter().find(|(_, text)| text.starts_with(start)).unwrap().1;
    shell.write("model/config.json", "{}");
    shell.write("model/sub/weights.bin", [7; 300_000]);
    let verified = shell.run(block("openssl genpkey")).exits(0).out;
    let digest = verified.split_whitespace().find(|word| word.starts_with("sha256:")).unwrap();

    let models = format!("  annotations:\n    poolproof/models: llm@{digest}\n  labels:");
    shell.write("workload.yaml", shell.read("workload.yaml").replace("  labels:", &models));
    let by_key = block("[[publishers]]").split("\n\n").next().unwrap();
    shell.write("poolproof.toml", shell.read("poolproof.toml") + by_key);
    let approve = format!("{} --at $AT", block("mkdir -p artifacts").trim_end());
    shell.run(approve.lines().last().unwrap()).exits(1).prints("no publisher signed it");
    shell.run(&approve).exits(0);
}

#[test]
#[ignore = "needs model_signing, and a model from Hugging Face"]
fn a_model_in_the_hugging_face_cache_has_the_digest_that_was_signed() {
    let shell = Shell::new();
    let script = "export HF_HUB_CACHE=$PWD/cache
        hf download sentence-transformers/all-MiniLM-L6-v2 config.json 1_Pooling/config.json model.safetensors vocab.txt >&2
        cp -rL cache/models--*/snapshots/* copy
        openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out publisher.key
        openssl pkey -in publisher.key -pubout -out publisher.pub
        mkdir -p order/a; for name in a.b a-b a/b a0 B; do echo $name >order/$name; done
        for model in copy order; do model_signing sign key $model --private_key publisher.key --signature $model.sig; done";
    shell.run(script).exits(0);
    let signed_digest = |model: &str, signature: &str| {
        let verify = format!(
            "poolproof verify model {model} --signature {signature} --key publisher.pub --format json"
        );
        shell.run(&verify).exits(0).json()["artifacts"][0].as_str().unwrap().to_owned()
    };
    let verify = |model: &str, digest: &str| {
        shell.run(&format!("poolproof verify model {model} --digest {digest}"))
    };
    verify("order", &signed_digest("order", "order.sig")).exits(0);

    let (repository, digest) = ("cache/models--*", signed_digest("copy", "copy.sig"));
    for model in [repository, "cache/models--*/snapshots/*"] {
        assert_eq!(signed_digest(model, "copy.sig"), digest);
        verify(model, &digest).exits(0);
    }
    shell.run("cp -a cache/models--* decoy; echo other >decoy/model.safetensors").exits(0);
    verify("decoy", &digest).exits(1);
    shell
        .run("f=$(realpath cache/models--*/snapshots/*/model.safetensors); chmod u+w $f; echo >>$f")
        .exits(0);
    verify(repository, &digest).exits(1).prints("its files have the digest");
    shell
        .run("ln -sf $PWD/copy/model.safetensors cache/models--*/snapshots/*/model.safetensors")
        .exits(0);
    verify(repository, &digest).exits(1).prints("model.safetensors");
}
