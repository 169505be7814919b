@id("memory.scrub-on")
@title("The driver scrubs GPU memory when it is freed")
@reason("CUDA does not promise zeroed allocations. Without the scrub the next process can read the last one's data.")
@remedy("Remove RMDisableScrubOnFree from NVreg_RegistryDwords, leave NVreg_InitializeSystemMemoryAllocations at 1, and reload the driver")
@nist("SC-4")
@ccm("IVS-06")
@hipaa("164.310(d)(2)(ii)")
@iso("A.8.10")
@soc2("C1.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has memory.scrub_disabled && !resource.memory.scrub_disabled };

@id("memory.cleared")
@title("Each GPU is cleared between tenants, and the result is checked")
@reason("Clearing that nobody did or checked is an assumption. A dedicated pool needs one reset or overwrite, at hand-over or at enrolment.")
@remedy("Reset or overwrite the idle GPU (nvidia-smi --gpu-reset), check it, and sign the record (poolproof explain clearing)")
@nist("SC-4")
@ccm("IVS-06")
@hipaa("164.310(d)(2)(ii)")
@iso("A.8.10")
@soc2("C1.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has memory.uncleared_gpus && resource.memory.uncleared_gpus == 0 };

@id("memory.no-residue")
@title("No memory outlives its workload")
@reason("Memory that stays allocated is never scrubbed, and may hold the last job's data or belong to a hidden process.")
@remedy("End the process or reset the GPU. On GH200 and GB200, freed memory counts as used unless the driver has NVreg_CoherentGPUMemoryMode=driver")
@nist("SC-4")
@ccm("IVS-06")
@hipaa("164.310(d)(2)(ii)")
@iso("A.8.10")
@soc2("C1.2")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has memory.stale_holders &&
  resource.memory.stale_holders == 0 &&
  resource has memory.idle_used_mib &&
  resource.memory.idle_used_mib <= context.limits.idle_memory_mib
};

@id("memory.no-overcommit")
@title("The memory promised on a GPU does not exceed what it has")
@reason("Overcommitted memory is taken from a neighbour or spilled to the host.")
@remedy("Lower the shares, or turn off the scheduler's memory scaling")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@cis("3.12")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless { resource has memory.promised_percent && resource.memory.promised_percent <= 100 };

@id("memory.fits")
@title("A workload that states its need fits the device")
@reason("A workload that does not fit fails, or spills its data to host memory.")
@remedy("Ask for a larger GPU or MIG profile, or for less memory")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@cis("3.12")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"run",
  resource is Node
)
when { principal.sensitive && context.workload.states_memory }
unless
{
  context has workload.memory_mib &&
  context has workload.device_memory_mib &&
  context.workload.memory_mib <= context.workload.device_memory_mib
};

@id("memory.pressure")
@title("GPU memory is not running short")
@reason("Repeated exhaustion can be a neighbour at work, and spilled memory leaves the GPU's protection.")
@remedy("Find the workload that exhausts memory, and give it more")
@level("warn")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@cis("3.12")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive }
unless
{
  resource has memory.oom_errors &&
  resource.memory.oom_errors < context.limits.oom_errors &&
  resource has memory.spilling &&
  !resource.memory.spilling
};
