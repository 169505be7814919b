@id("tenancy.reserved")
@title("A dedicated pool admits only its tenant")
@reason("Every other proof about a dedicated pool assumes that nobody else is on it.")
@remedy("Send the work to another pool, or list its namespace or account under the owner in [tenants]")
@stage("preflight")
@nist("SC-4 SC-39 SC-7(21) AC-4")
@ccm("IVS-06")
@cis("3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { resource.dedicated && !principal.system }
unless { principal.owns_pool };

@id("tenancy.class-ceiling")
@title("The class is no higher than the pool's max_class")
@reason("A pool that is kept for low-trust work does not hold its tenants to the rules that protect sensitive neighbours.")
@remedy("Send the work to another pool, or raise max_class once the pool can prove it")
@nist("SC-4 SC-39 SC-7(21) AC-4")
@ccm("IVS-06")
@cis("3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { !principal.system }
unless { principal.level <= resource.max_level };

@id("tenancy.neighbours")
@title("General work does not endanger another tenant's sensitive work")
@reason("Tenants on one node share a kernel and a driver, and a GPU keeps what its last user left in it.")
@remedy("Approve the general work's artifacts in a release, confine it and give it whole GPUs, or keep the two on different nodes; clear a GPU after sensitive work")
@nist("SC-4 SC-39 SC-7(21) AC-4")
@ccm("IVS-06")
@cis("3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action in [Action::"host", Action::"run"],
  resource is Node
)
when { resource.may_hold_sensitive && !resource.dedicated && !principal.system }
unless
{
  if
    principal.sensitive
  then
    resource has neighbours.unapproved &&
    resource.neighbours.unapproved == 0 &&
    resource has neighbours.unconfined &&
    resource.neighbours.unconfined == 0
  else
    resource has neighbours.uncleared_gpus &&
    resource.neighbours.uncleared_gpus == 0 &&
    resource has neighbours.sensitive &&
    (resource.neighbours.sensitive == 0 ||
     (resource has isolation.shared_devices &&
      resource.isolation.shared_devices == 0 &&
      resource has isolation.soft_sharing &&
      resource.isolation.soft_sharing.isEmpty() &&
      resource has isolation.time_sliced_vgpus &&
      resource.isolation.time_sliced_vgpus == 0 &&
      resource has isolation.tenants &&
      resource.isolation.tenants <= context.limits.tenants_per_node &&
      (if
         action == Action::"run"
       then
         context has workload.unapproved &&
         context.workload.unapproved == 0
       else
         true)))
};

@id("tenancy.no-strangers")
@title("The scheduler shows no other tenant on a dedicated pool")
@reason("A pool is dedicated only if it is so in fact.")
@remedy("Move the workload off the pool; or, if it is the tenant's or the site's own, list it under [tenants] or [system] in poolproof.toml")
@nist("SC-4 SC-39 SC-7(21) AC-4")
@ccm("IVS-06")
@cis("3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive && resource.dedicated }
unless { resource has tenancy.strangers && resource.tenancy.strangers == 0 };

@id("tenancy.nvlink-partition")
@title("No other pool or tenant is in the node's NVLink partition")
@reason("On GB200 and GB300 racks, the GPUs of one partition can map one another's memory, whichever nodes they are in.")
@remedy("Have the provider give each dedicated pool, and each node of a shared pool, a partition of its own, and state its nodes under nvlink_partitions in the inventory")
@nist("SC-4 SC-39 SC-7(21) AC-4")
@ccm("IVS-06")
@cis("3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has tenancy.nvlink_outsiders && resource.tenancy.nvlink_outsiders == 0 };
