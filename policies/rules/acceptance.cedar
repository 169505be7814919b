@id("preflight.bandwidth")
@title("All-reduce over the pool comes near the NICs' rate, with right results")
@reason("A fabric that is shared, oversubscribed or miscabled cannot fill its links.")
@remedy("Find the slow link by testing pairs of nodes, check that NCCL uses RDMA, and run the sweep again")
@stage("preflight")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has preflight.bandwidth_percent &&
  resource.preflight.bandwidth_percent >= context.limits.sweep_bandwidth_percent &&
  resource has preflight.wrong_results &&
  resource.preflight.wrong_results == 0
};

@id("preflight.no-drops")
@title("No port drops packets under hours of all-reduce")
@reason("A lossless fabric that drops has too little buffer, or traffic that is not yours.")
@remedy("Have the provider check the buffers and cables of these ports, and test again")
@stage("preflight")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless { resource has preflight.drops && resource.preflight.drops == 0 };

@id("preflight.no-pause-storm")
@title("No port is paused for long, and congestion notification works where any is")
@reason("Pauses spread from switch to switch. InfiniBand has credits in their place, so this is for RoCE.")
@remedy("Turn on ECN and DCQCN on the NICs, have the provider mark earlier, and test again")
@stage("preflight")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.roce }
unless
{
  resource has preflight.paused_ppm &&
  resource.preflight.paused_ppm <= context.limits.paused_ppm &&
  resource has preflight.silent_nodes &&
  resource.preflight.silent_nodes == 0
};

@id("soak.network-latency")
@title("All-reduce's P99 stays near its P50 for two days, with right results")
@reason("On a fabric of its own, one run takes as long as the next.")
@remedy("Look for a flapping link or a throttled GPU, ask the provider who else is on the fabric, and run the soak again")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has soak.network_tail_percent &&
  resource.soak.network_tail_percent <= context.limits.network_tail_percent &&
  resource has soak.wrong_results &&
  resource.soak.wrong_results == 0
};

@id("soak.network-bandwidth")
@title("Bandwidth stays near its peak for two days")
@reason("A neighbour's job shows as a dip in yours.")
@remedy("Ask the provider what else used the fabric at those times, and run the soak again once it is gone")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has soak.network_floor_percent &&
  resource.soak.network_floor_percent >= context.limits.network_floor_percent
};

@id("soak.network-periodic")
@title("No dip in bandwidth recurs every 6 to 12 hours")
@reason("Backups, checkpoints and batch jobs keep to a schedule, and faults do not.")
@remedy("Ask the provider which job keeps that schedule, have it moved off the fabric, and run the soak again")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{ resource has soak.recurring_dips && resource.soak.recurring_dips < context.limits.recurrences };

@id("soak.storage-latency")
@title("Storage latency neither climbs nor keeps spiking over three days")
@reason("Caches hide a shared back end for hours, and not for days.")
@remedy("Ask the provider whose load shares the caches and controllers, and run the soak again once it is gone")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has soak.storage_rise_percent &&
  resource.soak.storage_rise_percent <= context.limits.storage_rise_percent &&
  resource has soak.storage_spikes &&
  resource.soak.storage_spikes < context.limits.recurrences
};

@id("soak.storage-throughput")
@title("Storage throughput has no deep dip over three days")
@reason("A deep dip under a steady load is contention or throttling.")
@remedy("Ask the provider what else used the storage at those times, and run the soak again once it is gone")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has soak.storage_floor_percent &&
  resource.soak.storage_floor_percent >= context.limits.storage_floor_percent
};

@id("soak.storage-sustained")
@title("Storage throughput stays near its peak for three days")
@reason("Shallow dips may be a neighbour, or a disk's own housekeeping.")
@remedy("Ask the provider whether rebuilds, scrubs or garbage collection explain the dips")
@level("warn")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has soak.storage_floor_percent &&
  resource.soak.storage_floor_percent >= context.limits.storage_sustained_percent
};

@id("soak.storage-queue")
@title("The storage's queue does not grow over three days")
@reason("Under a steady load, a growing queue means that the back end is falling behind.")
@remedy("Ask the provider whether the storage is filling up or throttling, and run the soak again")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has soak.queue_growth_percent &&
  resource.soak.queue_growth_percent <= context.limits.queue_growth_percent
};

@id("soak.storage-daily")
@title("Spikes in storage latency do not follow the time of day")
@reason("The test's load is the same at every hour, so a daily rhythm is somebody else's.")
@remedy("Ask the provider what runs at that hour, such as a backup or a working day, and run the soak again once it is gone")
@stage("soak")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@iso("A.8.6")
@soc2("A1.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has soak.daily_spikes && resource.soak.daily_spikes == 0 };
