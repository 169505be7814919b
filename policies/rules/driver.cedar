@id("driver.baseline")
@title("Driver, firmware and parameters are the approved ones, with no change pending")
@reason("A state that nobody approved is one that nobody has reviewed.")
@remedy("Bring the node back to the baseline, or sign a new baseline; apply or undo pending changes")
@nist("CM-2 CM-6")
@ccm("CCC-06 CCC-07 IVS-04")
@cis("4.1")
@iso("A.8.9")
@soc2("CC7.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has driver.deviations &&
  resource.driver.deviations == 0 &&
  resource has driver.pending_changes &&
  resource.driver.pending_changes == 0
};

@id("driver.patched")
@title("Driver and container toolkit have the published security fixes")
@reason("Flaws in both have let a container take over its host. Fixes are made for each branch, and a branch that the latest bulletin leaves out is not safe.")
@remedy("Upgrade to a fixed version, and sign a baseline that lists it. For a branch newer than every bulletin, state its floor under [floors] in poolproof.toml")
@nist("SI-2 SA-22")
@cis("2.2")
@iso("A.8.8")
@soc2("CC7.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has driver.fixed &&
  resource.driver.fixed &&
  resource has driver.toolkit_fixed &&
  resource.driver.toolkit_fixed &&
  resource has driver.advisories_date &&
  resource.driver.advisories_date != ""
};

@id("driver.upgrade-due")
@title("No new security bulletin waits for an upgrade")
@reason("A new bulletin only warns at first, so that a fleet can be upgraded before driver.patched denies it new work.")
@remedy("Upgrade to a fixed version before that day, and sign a baseline that lists it")
@level("warn")
@nist("SI-2")
@iso("A.8.8")
@soc2("CC7.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has driver.fixes_due && resource.driver.fixes_due == 0 };

@id("driver.advisories-fresh")
@title("The list of security bulletins is recent")
@reason("An old list may lack a bulletin, so driver.patched soon stops passing on it.")
@remedy("Let the gate reach NVIDIA's bulletins, or run: poolproof advisories fetch --key KEY >> evidence/advisories.jsonl")
@level("warn")
@nist("SI-5")
@iso("A.8.8")
@soc2("CC7.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has driver.advisories_ageing && !resource.driver.advisories_ageing };

@id("driver.debug-off")
@title("Profiling and debug interfaces are closed to tenants")
@reason("Performance counters tell one user what another's kernels are doing.")
@remedy("Load the driver with NVreg_RestrictProfilingToAdminUsers=1 and no registry setting that overrides it, keep the profiler's device file to root, and turn off DevTools mode")
@nist("CM-6 CM-7 SC-4")
@ccm("IVS-04 IVS-06")
@cis("4.1")
@iso("A.8.9")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has driver.debug_open && !resource.driver.debug_open };

@id("runtime.unchanged")
@title("Running containers, binaries, libraries and configuration have the approved digests")
@reason("An approval covers the bytes that were approved, and no others.")
@remedy("Restore the file or stop the container; or, if the change is intended, sign a new baseline or release")
@nist("SI-7 SI-7(1) SI-7(6) CM-3(5)")
@ccm("CCC-07 CCC-04")
@cis("2.5 2.6 13.2")
@iso("A.8.19")
@soc2("CC6.8")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has runtime.changed_files &&
  resource.runtime.changed_files == 0 &&
  resource has runtime.unapproved_containers &&
  resource.runtime.unapproved_containers == 0 &&
  (if
     context.limits.require_ima
   then
     resource has runtime.unattested_files &&
     resource.runtime.unattested_files == 0
   else
     true)
};
