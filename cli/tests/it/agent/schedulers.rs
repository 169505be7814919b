//! From enrolment to an incident under a real scheduler, with no node's evidence fed by hand.

use std::collections::BTreeMap;

use jiff::Timestamp;
use poolproof_testkit::shell::Shell;
use serde_json::{Value, json};

use super::kubelet::Kubelet;
use super::pool::{DEDICATED, Host, KEYS, Pool, UNATTESTED};
use crate::daemon::{Daemon, Gate, eventually, until_it_says};
use crate::gate::control_plane::ControlPlane;
use crate::gate::live::{pod, with};
use crate::gate::slurm_cluster::Slurm;

const EVICT: &str = "[incidents]\nevict = ['breach']\nevict_after = '3s'";

/// What the chart adds to a site that it holds.
const OWN_PODS: &str = "[[system.workloads]]\nnamespace = 'poolproof'\nservice_accounts = ['poolproof*']\nimages = ['registry.example.com/poolproof']\n";

/// A process in a real cgroup, of a hierarchy that has no controller and is mounted nowhere else.
struct Confined<'a> {
    shell: &'a Shell,
    path: String,
    process: Option<Daemon>,
}

pub(crate) fn in_hierarchy(script: &str) -> String {
    format!(
        "unshare --mount sh -ec 'mkdir -p cgroups; mount -t cgroup -o none,name=poolproof-test none cgroups; cd cgroups; {script}'"
    )
}

impl<'a> Confined<'a> {
    fn start(shell: &'a Shell, host: &Host<'_>, path: &str, gpu: u32) -> Self {
        let script =
            format!("mkdir -p {path}; echo $$ >{path}/cgroup.procs; echo inside; exec sleep 600");
        let process = Daemon::start(shell, "confined", &in_hierarchy(&script));
        process.logs("inside");
        host.show(&process, gpu);
        Self { shell, path: path.to_owned(), process: Some(process) }
    }
}

impl Drop for Confined<'_> {
    fn drop(&mut self) {
        drop(self.process.take());
        self.shell.run(&in_hierarchy(&format!("rmdir -p {}", self.path)));
    }
}

/// Counts the looks that an agent takes at its GPUs from now on.
fn count_looks(host: &Host<'_>) {
    host.set_fault("[ \"$*\" != '-q -x' ] || date -u +%FT%T.%NZ >>gpus/looks");
}

/// An incident must be up before the agent's third look at a stranger, whatever the period is.
fn assert_prompt(host: &Host<'_>, intruded_at: Timestamp, incident: &Value) {
    let raised_at: Timestamp = incident["since"].as_str().unwrap().parse().unwrap();
    let looks = host.read("gpus/looks");
    let looks =
        looks.lines().filter(|line| (intruded_at..raised_at).contains(&line.parse().unwrap()));
    assert!(looks.count() <= 2, "{intruded_at} {incident}");
}

#[test]
#[ignore = "needs etcd, Kubernetes and Helm, and root"]
fn in_kubernetes() {
    let pool = Pool::of_hosts(2, "kubelet");
    let (shell, nodes) = (&pool.shell, [("gpu-001", 8), ("gpu-002", 2)]);
    let plane = ControlPlane::start(
        shell,
        &nodes,
        &[("vision", "sensitive"), ("speech", "sensitive"), ("gpu-operator", "")],
    );
    plane.kubectl("label nodes --all nvidia.com/gpu.present=true").exits(0);
    let set_status = |object: &str, status: Value| plane.set_status(object, &status);
    let gpus = json!({ "nvidia.com/gpu": "2" });
    for (name, _) in nodes {
        set_status(&format!("node {name}"), json!({ "capacity": gpus, "allocatable": gpus }));
    }
    let kubelets = BTreeMap::from(nodes.map(|(name, _)| {
        let socket = format!("hosts/{name}/var/lib/kubelet/pod-resources/kubelet.sock");
        (name, Kubelet::start(shell.path(&socket)))
    }));
    // A tenant's pod that runs before the installation is no intruder.
    let start = |host: &Host<'_>, namespace: &str, name: &str| {
        let uid = plane
            .kubectl(&format!("-n {namespace} get pod {name} -o 'jsonpath={{.metadata.uid}}'"))
            .out;
        kubelets[host.name.as_str()].run(namespace, name, &host.gpu(0));
        (Confined::start(shell, host, &format!("kubepods/besteffort/pod{uid}/{:064}", 1), 0), uid)
    };
    plane.create(&with(pod("vision", "early", None), "/spec/nodeName", json!("gpu-002"))).exits(0);
    set_status(
        "-n vision pod early",
        json!({ "phase": "Running", "startTime": "2026-01-01T00:00:00Z" }),
    );
    let _early = start(&pool.host(1), "vision", "early");
    pool.init("--from-cluster");
    pool.reconfigure(|config| {
        config.replace("mode = \"enforce-sensitive\"", "") + UNATTESTED + OWN_PODS + EVICT
    });
    plane.install("--set image.repository=registry.example.com/poolproof --set mayEvict=true");
    let gate =
        plane.webhook("--enrol-key keys/nodes-ca.key --enrol-account poolproof/poolproof-agent");

    // No kubelet runs the DaemonSet's pods, so each agent runs here with its pod's own tokens.
    let credentials = |host: &Host<'_>| {
        let find =
            format!("-n poolproof get pods --field-selector spec.nodeName={} -o name", host.name);
        until_it_says("pod/poolproof-agent", || plane.kubectl(&find).out);
        let script = format!(
            "token() {{ kubectl -n poolproof create token poolproof-agent --bound-object-kind Pod \
               --bound-object-name $(kubectl {find} | cut -d/ -f2) \"$@\"; }}
             token --audience poolproof >{root}/token; token >{root}/api-token; cp kubeconfig {root}/kubeconfig
             KUBECONFIG={root}/kubeconfig kubectl config set-credentials user --token $(cat {root}/api-token)",
            root = host.root
        );
        shell.run(&script).exits(0);
    };
    let command = |host: &Host<'_>, token: &str, options: &str| {
        let agent = host.command(&format!(
            "--gate {} --ca ca.crt --pod-token {token} --clear reset {options}",
            gate.url
        ));
        format!("env KUBECONFIG={}/kubeconfig {agent}", host.root)
    };
    let hosts = [pool.host(0), pool.host(1)];
    hosts.iter().for_each(credentials);
    shell
        .run(&command(&hosts[0], "hosts/gpu-002/token", "--once"))
        .refuses("of a pod on `gpu-002`");
    shell
        .run(&command(&hosts[0], "hosts/gpu-001/api-token", "--once"))
        .refuses("for the audience `poolproof`");
    let _agents = hosts.each_ref().map(|host| {
        Daemon::start(
            shell,
            &host.name,
            &command(host, &format!("{}/token", host.root), "--period 4s"),
        )
    });

    // The agent's own pod is the only one on this node.
    let host = &hosts[0];
    let selector = json!({ "kubernetes.io/hostname": host.name });
    plane
        .create(&with(pod("vision", "first", None), "/spec/nodeSelector", selector.clone()))
        .exits(0);
    plane.describes("vision", "first", "NodesClosed");
    pool.approve();
    assert_eq!(plane.lands("vision", "first"), host.name);
    let run = |namespace: &str, name: &str| {
        let (process, uid) = start(host, namespace, name);
        until_it_says(&uid, || host.read("state/tenures.json"));
        process
    };

    // A hand-over: the second tenant gets the node only once the GPU is cleared.
    let first = run("vision", "first");
    pool.shows("ALLOW", "--tenant vision");
    host.set_fault("[ $1 != --gpu-reset ] || exit 255");
    let waiting = with(
        pod("speech", "waiting", None),
        "/spec/containers/0/resources/limits",
        json!({ "nvidia.com/gpu": "2" }),
    );
    plane.create(&with(waiting, "/spec/nodeSelector", selector)).exits(0);
    plane.describes("speech", "waiting", "Insufficient nvidia.com/gpu");
    drop(first);
    plane.kubectl("-n vision delete pod first --force").exits(0);
    assert_eq!(host.awaits(1, "used")["workload"]["owner"], "vision");
    assert_eq!(plane.node_of("speech", "waiting"), "");
    plane.kubectl("-n speech delete pod waiting").exits(0);
    let second = with(pod("speech", "second", None), "/spec/nodeName", json!(host.name));
    until_it_says("memory.cleared", || plane.give("create --dry-run=server", &second).err);
    count_looks(host);
    eventually("the second is admitted", || plane.create(&second).code == 0);
    assert_eq!(host.logged("cleared").len(), 3);
    let _second = run("speech", "second");
    pool.shows("ALLOW", "--tenant speech");

    let incidents = || shell.run(&format!("curl -s --cacert ca.crt {}/v1/incidents", gate.url));
    assert_eq!(incidents().json()["incidents"], json!([]));
    let (_stranger, intruded_at) = (host.intrude(0), Timestamp::now());
    until_it_says("breach", || incidents().out);
    assert_prompt(host, intruded_at, &incidents().json()["incidents"][0]);
    plane.labels(&host.name, "sensitive=closed");
    until_it_says("IsolationBreach", || plane.kubectl(&format!("describe node {}", host.name)).out);
    plane.describes("speech", "second", "IsolationBreach");
    plane.describes("speech", "second", "Terminating");
    plane.create(&pod("speech", "third", None)).exits(0);
    assert_ne!(plane.lands("speech", "third"), host.name);
}

#[test]
#[ignore = "needs Slurm, and root"]
fn in_slurm() {
    let pool = Pool::of_hosts(2, "none");
    pool.init(&format!("--node 'gpu-[001-002]' {DEDICATED}"));
    // This Slurm has no cgroups of its own to fence GPUs with.
    pool.configure(&format!("[levels]\n'assignment.enforced' = 'warn'\n{EVICT}"));
    let (shell, slurm) = (&pool.shell, Slurm::start(&pool.shell));
    let _gate = Gate::run(shell, "gate", &format!("{} poolproof serve {KEYS}", slurm.inside));
    let hosts = [pool.host(0), pool.host(1)];
    let _agents = hosts.each_ref().map(|host| {
        let options = format!(
            "--gate http://127.0.0.1:8470 --invitation tokens/{}.token --clear reset --period 4s",
            host.name
        );
        Daemon::start(shell, &host.name, &format!("{} {}", slurm.inside, host.command(&options)))
    });
    slurm.as_root("poolproof slurm steer --state slurm/state").exits(0);
    let _steer = slurm.steer();

    let (short, _) = slurm.submit("-A vision");
    slurm.waits(short, "poolproof");
    pool.approve();
    pool.shows("ALLOW", "");
    eventually("it has ended", || slurm.job(short)["job_state"] == "COMPLETED");
    let uses: Vec<_> = hosts.iter().flat_map(|host| host.logged("used")).collect();
    assert_eq!((uses.len(), &uses[0]["workload"]["owner"]), (1, &json!("vision")));

    let submit = "sbatch --parsable -A vision --gres gpu:1 --open-mode append --wrap 'echo ran on $SLURMD_NODENAME; sleep 600'";
    let long: u64 = slurm.as_user(submit).exits(0).out.trim().parse().unwrap();
    until_it_says("ran on", || slurm.output(long));
    let (host, other) = if slurm.output(long).contains("gpu-001") {
        (&hosts[0], &hosts[1])
    } else {
        (&hosts[1], &hosts[0])
    };
    count_looks(host);
    let job = Confined::start(shell, host, &format!("slurm/uid_65534/job_{long}/step_batch"), 0);
    until_it_says(&format!("\"{long}\""), || host.read("state/tenures.json"));
    let incidents = || slurm.as_root("curl -s http://127.0.0.1:8470/v1/incidents");
    until_it_says("\"workloads\":1", || {
        slurm.as_root("curl -s http://127.0.0.1:8470/v1/rollout").out
    });
    pool.shows("ALLOW", "");
    assert_eq!(incidents().json()["incidents"], json!([]));

    let (_stranger, intruded_at) = (host.intrude(0), Timestamp::now());
    until_it_says("breach", || incidents().out);
    assert_prompt(host, intruded_at, &incidents().json()["incidents"][0]);
    drop(job);
    slurm.srun_is_refused(&format!("-A vision -w {}", host.name), "assignment.");
    slurm.runs_on(long, &host.name);
    until_it_says(&format!("ran on {}", other.name), || slurm.output(long));
}
