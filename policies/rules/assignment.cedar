@id("inventory.enrolled")
@title("The node is in service, with exactly the enrolled GPUs")
@reason("Evidence about a GPU that nobody enrolled says nothing about the pool that was approved.")
@remedy("If the change is intended, sign a new inventory; otherwise find out who changed the hardware")
@stage("preflight")
@nist("CM-8 CM-8(3)")
@ccm("DCS-06")
@cis("1.1")
@iso("A.5.9")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has inventory.in_service &&
  resource.inventory.in_service &&
  resource has inventory.mismatched_gpus &&
  resource.inventory.mismatched_gpus == 0
};

@id("inventory.named")
@title("The inventory names the node")
@reason("The tests of a pool cover the nodes that its inventory names. A node that is enrolled only by its type was in none of them.")
@remedy("Add the node to the inventory's nodes, sign it, and run the pool's tests with the node")
@nist("CM-8")
@ccm("DCS-06")
@iso("A.5.9")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.restricted }
unless { resource has inventory.named && resource.inventory.named };

@id("assignment.proved")
@title("Every process on a GPU belongs to a workload that was granted it")
@reason("The scheduler's records say who should hold a GPU. Only the processes show who does.")
@remedy("End the process and find out how it reached the GPU; or, if it is the site's own, list it under [system] in poolproof.toml")
@nist("AC-3 SI-4")
@ccm("IVS-06")
@hipaa("164.312(a)(1)")
@iso("A.8.3 A.8.16")
@soc2("CC6.1 CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has assignment.strangers && resource.assignment.strangers == 0 };

@id("assignment.no-recent-breach")
@title("No unauthorised process was seen on a GPU twice in a row lately")
@reason("Whatever let the process in is still there after it has gone. One detection can be a job that was just starting or ending; two are a breach.")
@remedy("Investigate, then wait out the hold or sign a waiver for this rule (poolproof explain waiver)")
@nist("SI-4")
@ccm("LOG-03 IVS-06")
@cis("13.2")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has assignment.recent_breaches && resource.assignment.recent_breaches == 0 };

@id("assignment.watched")
@title("No record of the node is lost, and it was watched throughout the hold")
@reason("A deleted sample looks like a quiet hour. A clean history means nothing unless it is complete. A node with no chain of records passes unless `require_chain` is set, and the verdict notes for how long it was watched.")
@remedy("Find out why the documents are missing, then wait out the hold or sign a waiver for this rule (poolproof explain waiver)")
@nist("SI-4")
@ccm("LOG-03")
@hipaa("164.312(b)")
@iso("A.8.15 A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has assignment.history_breaks &&
  resource.assignment.history_breaks == 0 &&
  resource has assignment.unwatched_minutes &&
  resource has assignment.chained &&
  (resource.assignment.unwatched_minutes <= context.limits.unwatched_minutes ||
   !resource.assignment.chained)
};

@id("assignment.enforced")
@title("The runtime keeps workloads from GPUs that they were not granted")
@reason("By default any container can take every GPU with NVIDIA_VISIBLE_DEVICES, which CUDA images set themselves.")
@remedy("In the container toolkit set accept-nvidia-visible-devices-envvar-when-unprivileged = false and no-cgroups = false; under the GPU Operator, set ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED=false in toolkit.env. First have the device plugin use CDI or volume-mounts, or pods get no GPUs (docs/kubernetes.md). In Slurm use TaskPlugin=task/cgroup with ConstrainDevices=yes")
@nist("AC-3")
@ccm("IVS-06")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has assignment.loopholes && resource.assignment.loopholes == 0 };
