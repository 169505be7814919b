//! A month of a pool that an autoscaler runs, on a real control plane and a fast clock. The pool is
//! empty at night. After the first day, people sign one statement, for the driver, and rotate keys.

mod clock;
mod cluster;
mod nodes;
mod registry;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use poolproof_testkit::shell::Shell;
use serde_json::json;

use self::cluster::Cluster;
use self::nodes::{GROUP, Node, OLD_DRIVER, fits_template};
use self::registry::HOST;
use crate::advisories::{csaf, repository, today};
use crate::daemon::{Daemon, Gate, eventually, until_it_says};
use crate::gate::live::{pod, with};

const NEW_DRIVER: &str = "580.190.01";
/// Stands in for the image's scrubber, which needs a GPU.
const SCRUBBER: &str = "#!/bin/sh\necho '{\"searched_mib\": 81000, \"matches\": 0}'\n";

struct Month<'a> {
    cluster: &'a Cluster<'a>,
    machines: std::cell::Cell<u32>,
    has_new_driver: std::cell::Cell<bool>,
}

#[test]
#[ignore = "needs a network namespace: scripts/test-month.sh runs it"]
fn a_month_passes_with_nobody_in_the_loop() {
    let shell = Shell::new();
    assert_eq!(shell.run("ip -o link | wc -l").out, "1\n", "run scripts/test-month.sh");
    let cluster = Cluster::start(&shell);
    let month = Month { cluster: &cluster, machines: 0.into(), has_new_driver: false.into() };
    let advisories = repository(today(), Some(csaf(9001, today(), "580.65.06")));
    let (mut registry, labels) = (registry::start(&shell), cluster.watch_labels());
    let mut gate = month.install(&advisories);
    let mut rendered = cluster.sync();

    for day in 1..=30 {
        cluster.skip_to_day(day);
        eprintln!("day {day}: {:.0}", cluster.clock.now());
        assert!(cluster.sync() == rendered, "the chart's output has changed");
        if day % 3 == 1 {
            month.release(day);
        }
        match day {
            2 => month.scale_to_the_limit(),
            5 => month.faulty_nodes_stay_closed(),
            8 => month.a_node_is_replaced(),
            11 => month.upgrade_driver(),
            14 => registry = month.bad_images_and_an_outage(registry),
            17 => month.rotate_keys(),
            20 => gate = month.upgrade_gate(gate, &advisories),
            29 => month.an_auditor_needs_no_cluster(),
            _ => continue,
        }
        rendered = cluster.sync();
    }
    no_healthy_node_closed(&labels.log());
    assert_eq!(shell.read("site/evidence/statements.jsonl").lines().count(), 5);
}

/// Each healthy node was only ever `starting`, and then `open`. Some are deleted before the label
/// has caught up with their first pod.
fn no_healthy_node_closed(log: &str) {
    let mut states = BTreeMap::<_, Vec<&str>>::new();
    for line in log.lines().filter(|line| line.starts_with("good-")) {
        if let [name, uid, "h100", state] = Vec::from_iter(line.split(','))[..] {
            states.entry((name, uid)).or_default().push(state);
        }
    }
    assert!(states.len() > 30, "{log}");
    states.values_mut().for_each(Vec::dedup);
    states.retain(|_, seen| !matches!(seen[..], ["starting", "open"] | ["starting" | "open"]));
    assert_eq!(states, BTreeMap::new());
}

impl<'a> Month<'a> {
    fn launch(&self, name: &str, edit: &str) -> Node<'a> {
        self.machines.set(self.machines.get() + 1);
        let node = Node::launch(self.cluster, name, self.machines.get(), edit);
        if self.has_new_driver.get() { node.upgrade_driver(NEW_DRIVER) } else { node.start_agent() }
    }

    fn edit_site(&self, file: &str, change: impl FnOnce(String) -> String) {
        let (shell, path) = (self.cluster.shell, format!("site/{file}"));
        shell.write(&path, change(shell.read(&path)));
    }

    fn sign(&self, files: &str) {
        self.cluster
            .poolproof(&format!("sign {files} --key keys/operator.key >>evidence/statements.jsonl"))
            .exits(0);
        self.cluster.sync();
    }

    fn install(&self, advisories: &str) -> Gate {
        let (cluster, Cluster { shell, plane, clock, .. }) = (self.cluster, self.cluster);
        let first = Node::launch(cluster, "first", 0, "");
        let init = "poolproof init --from-cluster --site site --dedicated-to vision --image registry.example.com/poolproof:1";
        shell.run(init).exits(0).prints("the nodes labelled karpenter.sh/nodepool=h100");
        shell.write("image/poolproof-scrub", SCRUBBER);
        shell.run("chmod +x image/poolproof-scrub").exits(0);
        registry::set_up_pipeline(shell);
        self.edit_site("poolproof.toml", |config| {
            config.replace("\"enforce-sensitive\"", "\"enforce\"")
                + &format!("\n[[registries]]\nhost = '{HOST}'\nplain_http = true\n")
                + "\n[[publishers]]\nname = 'ci'\nkeys = ['keys/ci.pub']\npools = ['h100']\n"
        });
        self.edit_site("values.yaml", |values| {
            values + "  kueue: true\n  registrySecrets: [registry]\n"
        });
        cluster.mount_keys("gate", "nodes-ca");
        cluster.sync();
        plane.write_gate_kubeconfig();
        let gate = cluster.start_gate(advisories);

        let first = first.start_agent();
        until_it_says("of 1 node", || cluster.ask("draft").out);
        let script = format!(
            "for kind in architecture pentest; do
               sed -e 's/^pool:.*/pool: h100\\nobserved_at: now/; /^observed_at: 2/d; s/^tested_at:.*/tested_at: {}/' \
                 $POOL/statements/$kind.yaml >site/drafts/h100/$kind.yaml
             done",
            clock.now()
        );
        shell.run(&script).exits(0);
        self.sign("drafts/h100/*.yaml");
        first.opens();
        gate
    }

    /// A new image, by its tag, on a pool that is empty.
    fn release(&self, day: u64) {
        let Cluster { shell, plane, .. } = self.cluster;
        let digest = registry::push(shell, "latest");
        registry::sign(shell, &digest, "ci", day.is_multiple_of(2));
        let created = plane
            .give("create -o json", &Cluster::pod("trainer", &format!("{HOST}/trainer:latest"), 1))
            .exits(0)
            .json();
        assert_eq!(
            created["spec"]["containers"][0]["image"],
            format!("{HOST}/trainer:latest@{digest}")
        );
        assert!(fits_template(&created), "{created:#}");

        let node = self.launch(&format!("good-{day}"), "");
        let (real, fast) = (Instant::now(), self.cluster.clock.now());
        let node = node.opens();
        eprintln!(
            "it opened after {} s on the fast clock, and {:.1?} on the real one",
            self.cluster.clock.now().duration_since(fast).as_secs(),
            real.elapsed()
        );
        assert_eq!(plane.lands("vision", "trainer"), node.name);
    }

    fn scale_to_the_limit(&self) {
        let (cluster, plane) = (self.cluster, &self.cluster.plane);
        let trainer = |name: &str| Cluster::pod(name, &format!("{HOST}/trainer:latest"), 2);
        plane.queue("fits", &trainer("job"), 16, None).prints("Ready");
        plane
            .queue("too-large", &trainer("job"), 17, None)
            .prints("Retry No open node has room for 1 pod");
        let stranger = plane
            .give("create --dry-run=server -o json", &pod("games", "secret", Some("sensitive")));
        assert!(!fits_template(&stranger.exits(0).json()));

        for number in 0..16 {
            let worker =
                Cluster::pod(&format!("worker-{number}"), &format!("{HOST}/trainer:latest"), 1);
            plane
                .create(&with(worker, "/spec/containers/0/resources/requests/cpu", json!("5")))
                .exits(0);
        }
        let nodes =
            Vec::from_iter((0..16).map(|number| self.launch(&format!("good-2-{number}"), "")));
        cluster.has_nodes(16, 16);
        (0..16).for_each(|number| {
            assert!(plane.lands("vision", &format!("worker-{number}")).starts_with("good-"))
        });
        let extra = self.launch("extra", "");
        cluster.describes_node(&extra.name, "inventory.enrolled");
        cluster.ask("check --node extra").exits(1).prints("`max_nodes`, 16");
        cluster.has_nodes(16, 17);
        drop(nodes);
    }

    fn faulty_nodes_stay_closed(&self) {
        let (cluster, plane) = (self.cluster, &self.cluster.plane);
        let place = |pod, node: &str| {
            plane.give("create --dry-run=server", &with(pod, "/spec/nodeName", json!(node))).err
        };
        let trainer = || Cluster::pod("trainer", &format!("{HOST}/trainer:latest"), 1);
        let nodes = [
            (self.launch("other-model", "s/H100/A100/"), "inventory.enrolled"),
            (
                self.launch("other-driver", &format!("s/{OLD_DRIVER}/{NEW_DRIVER}/")),
                "driver.baseline",
            ),
            (self.launch("tampered", "").opens(), "runtime.unchanged"),
            (Node::register(cluster, "self-promoted"), "gate.unconfirmed-node"),
        ];
        nodes[2].0.run("echo changed >>usr/lib/x86_64-linux-gnu/libcuda.so.1");
        for (node, rule) in &nodes {
            cluster.describes_node(&node.name, rule);
            until_it_says(rule, || place(trainer(), &node.name));
        }

        // A kubelet that removes its label frees its node for nobody.
        let member = self.launch("good-5", "").opens();
        plane
            .kubectl(&format!(
                "--as system:node:good-5 --as-group system:nodes label node good-5 {GROUP}-"
            ))
            .exits(0);
        plane.kubectl("delete nodeclaim good-5").exits(0);
        std::thread::sleep(Duration::from_secs(3));
        assert!(place(pod("games", "game", None), &member.name).contains("tenancy.reserved"));
        assert_eq!(place(trainer(), &member.name), "");
    }

    fn a_node_is_replaced(&self) {
        let cluster = self.cluster;
        drop(self.launch("good-8", "").opens());
        let _new = self.launch("good-8", "").opens();

        let (machine, node) = (self.machines.get() + 1, self.launch("breached", "").opens());
        let stranger = Daemon::start(cluster.shell, "stranger", "sleep 600");
        node.run(&format!("echo 0 {} >gpus/processes", stranger.child.id()));
        until_it_says("FAIL     assignment.no-recent-breach", || {
            cluster.ask("check --node breached").out
        });
        drop((stranger, node));
        // Its GPUs keep their hold under the old name and under a new one.
        for name in ["breached", "renamed"] {
            let _again = Node::launch(cluster, name, machine, "").start_agent();
            cluster.describes_node(name, "assignment.no-recent-breach (");
        }
    }

    fn upgrade_driver(&self) {
        let cluster = self.cluster;
        let [canary, second, third] =
            ["canary", "good-11-a", "good-11-b"].map(|name| self.launch(name, "")).map(Node::opens);
        let canary = canary.upgrade_driver(NEW_DRIVER);
        cluster.describes_node("canary", "driver.baseline");
        cluster.describes_node("canary", "runtime.unchanged");
        cluster.ask("draft --out drafts/upgrade").exits(0);
        self.sign("drafts/upgrade/baseline.yaml");
        let _canary = canary.opens();
        let _others = [second, third].map(|node| {
            let node = node.upgrade_driver(NEW_DRIVER);
            std::thread::sleep(Duration::from_secs(8));
            node
        });
        cluster.has_nodes(3, 3);
        self.has_new_driver.set(true);
    }

    fn bad_images_and_an_outage(&self, registry: Daemon) -> Daemon {
        let Cluster { shell, plane, .. } = self.cluster;
        let node = self.launch("good-14", "").opens();
        let create = |name: &str, tag: &str| {
            plane.create(&Cluster::pod(name, &format!("{HOST}/trainer:{tag}"), 0))
        };
        let late = registry::push(shell, "late");
        registry::sign(shell, &registry::push(shell, "forged"), "stranger", true);
        for (tag, saying) in
            [("late", "the registry has none"), ("forged", "for the publisher `ci`")]
        {
            plane.create(&Cluster::pod(tag, &format!("{HOST}/trainer:{tag}"), 1)).exits(0);
            plane.describes("vision", tag, saying);
        }
        assert!(create("absent", "absent").err.contains("the registry has no"));
        registry::sign(shell, &late, "ci", false);
        assert_eq!(plane.lands("vision", "late"), node.name);

        registry::push(shell, "new");
        drop(registry);
        assert!(create("new", "new").err.contains("is new, and"));
        create("known", "latest").exits(0);
        assert_eq!(plane.lands("vision", "known"), node.name);
        assert_eq!(plane.node_of("vision", "forged"), "");
        registry::start(shell)
    }

    /// The gate's key, the nodes' CA and the TLS certificate, all under running nodes.
    fn rotate_keys(&self) {
        let (cluster, Cluster { shell, plane, clock, .. }) = (self.cluster, self.cluster);
        let _nodes = ["good-17-a", "good-17-b"].map(|name| self.launch(name, "")).map(Node::opens);
        plane.create(&Cluster::pod("running", &format!("{HOST}/trainer:latest"), 1)).exits(0);
        plane.lands("vision", "running");
        let (old_authority, start) = (cluster.mount_authority(), clock.offset());
        plane.kubectl("-n poolproof annotate secret poolproof-tls poolproof/rotate=now").exits(0);
        shell.run("cd site; poolproof key new keys/gate-2; poolproof key ca keys/nodes-ca-2; cat keys/nodes-ca-2.pem >>keys/nodes-ca.pem").exits(0);
        self.edit_site("poolproof.toml", |config| {
            config.replace("\"keys/gate.pub\"", "\"keys/gate.pub\", \"keys/gate-2.pub\"")
        });
        // The keys may arrive before the site that trusts them.
        cluster.mount_keys("gate-2", "nodes-ca-2");
        std::thread::sleep(Duration::from_secs(4));
        cluster.sync();
        while clock.offset() < start + Duration::from_mins(21) {
            cluster.mount_authority();
            plane
                .give(
                    "create --dry-run=server",
                    &with(
                        Cluster::pod("probe", &format!("{HOST}/trainer:latest"), 0),
                        "/spec/nodeName",
                        json!("good-17-a"),
                    ),
                )
                .exits(0);
            std::thread::sleep(Duration::from_secs(2));
        }
        eventually("the old certificate is withdrawn", || {
            !cluster.mount_authority().contains(&old_authority)
        });

        shell.run("cd site/keys; cp nodes-ca-2.pem nodes-ca.pem").exits(0);
        self.edit_site("poolproof.toml", |config| config.replace("\"keys/gate.pub\", ", ""));
        cluster.sync();
        std::thread::sleep(Duration::from_secs(10));
        cluster.ask("check").exits(0).prints("2 of 2 nodes");
    }

    fn upgrade_gate(&self, gate: Gate, advisories: &str) -> Gate {
        let cluster = self.cluster;
        let _node = self.launch("good-20", "").opens();
        self.edit_site("values.yaml", |values| values.replace("tag: \"1\"", "tag: \"2\""));
        assert!(cluster.sync().contains("poolproof:2"));
        drop(gate);
        let gate = cluster.start_gate(advisories);
        cluster.plane.create(&Cluster::pod("after", &format!("{HOST}/trainer:latest"), 1)).exits(0);
        assert_eq!(cluster.plane.lands("vision", "after"), "good-20");
        gate
    }

    /// The site and the gate's store are enough.
    fn an_auditor_needs_no_cluster(&self) {
        let cluster = self.cluster;
        cluster.poolproof("check").exits(1).prints("no node");
        let _node = self.launch("good-29", "").opens();
        cluster.shell.write(
            "pod.json",
            cluster
                .plane
                .give(
                    "create --dry-run=server -o json",
                    &Cluster::pod("trainer", &format!("{HOST}/trainer:latest"), 1),
                )
                .exits(0)
                .out,
        );

        eventually("the store shows it", || {
            cluster.poolproof("check --workload ../pod.json").code == 0
        });
        let packed = cluster
            .poolproof("pack --pool h100 --key keys/operator.key --out ../pack.zip")
            .exits(0)
            .out;
        let key = packed.split_once("--trust ").unwrap().1.split_whitespace().next().unwrap();
        cluster
            .poolproof(&format!("replay ../pack.zip --trust {key}"))
            .exits(0)
            .prints("allow, posture controlled, 1 of 1");
    }
}
