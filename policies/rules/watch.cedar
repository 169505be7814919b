@id("watch.bandwidth")
@title("An active probe's bandwidth never stays far below its baseline")
@reason("A neighbour can arrive after acceptance. Only a probe tells a slow fabric from an idle one.")
@remedy("Treat it as an incident: find out what else was on the fabric. It holds until its time is up, or until you sign a waiver")
@nist("SI-4")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has watch.probe_percent && resource.watch.probe_percent >= context.limits.probe_percent
};

@id("watch.retransmits")
@title("Few packets are sent again")
@reason("A lossless fabric of its own retransmits next to nothing.")
@remedy("Treat it as an incident: look for a bad link or foreign traffic. It holds until its time is up, or until you sign a waiver")
@nist("SI-4")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has watch.retransmit_ppm &&
  resource.watch.retransmit_ppm <= context.limits.retransmit_ppm
};

@id("watch.congestion")
@title("Congestion signals stay near their baseline")
@reason("They rise before bandwidth falls.")
@remedy("See whether your own jobs explain it, and if not, ask the provider")
@level("warn")
@nist("SI-4")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.has_fabric }
unless
{
  resource has watch.congestion_percent &&
  resource.watch.congestion_percent <= context.limits.congestion_percent
};

@id("watch.storage-latency")
@title("The P99 of reads never stays far above its baseline")
@reason("A failover to a shared controller shows first in the tail.")
@remedy("Treat it as an incident: ask the provider whether the storage failed over. It holds until its time is up, or until you sign a waiver")
@nist("SI-4")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has watch.read_latency_percent &&
  resource.watch.read_latency_percent <= context.limits.read_latency_percent
};

@id("watch.foreign-path")
@title("No workload or checkpoint traffic takes a fabric that is not isolated")
@reason("A replacement node that lacks the dedicated path falls back to a shared one in silence.")
@remedy("Treat it as an incident: close the path, and find out what crossed it. It holds until its time is up, or until you sign a waiver")
@nist("SI-4 SC-7")
@ccm("LOG-03")
@cis("13.6")
@iso("A.8.20 A.8.22")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has watch.foreign_transfers && resource.watch.foreign_transfers == 0 };

@id("watch.management-traffic")
@title("Outside maintenance there is no management traffic but the listed flows")
@reason("Work that nobody announced is work that nobody checked.")
@remedy("Treat it as an incident: find out whose flow it was, and list it in the baseline's management_flows if it is expected. It holds until its time is up, or until you sign a waiver")
@nist("SC-2 SC-7(13) SI-4")
@ccm("LOG-03")
@cis("13.6")
@iso("A.8.16")
@soc2("CC7.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has watch.management_transfers && resource.watch.management_transfers == 0 };
