@id("tenancy.dedicated")
@title("The pool is dedicated to one tenant")
@reason("No partition of a GPU, a switch or a disk keeps out a neighbour as surely as having none.")
@remedy("Set dedicated_to in poolproof.toml, or ask for the class sensitive")
@stage("preflight")
@nist("SC-4 SC-39 SC-7(21) SC-32")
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
when { principal.restricted }
unless { resource.dedicated };

@id("tenancy.bare-metal")
@title("No hypervisor is under the node")
@reason("A guest cannot see its host's other guests, and the host can read all of its memory.")
@remedy("Have the provider deliver the node as bare metal, or accept attested confidential VMs with the limit restricted_in_confidential_vm")
@stage("preflight")
@nist("SC-4 SC-39 SC-7(21) SC-32")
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
when { principal.restricted }
unless
{
  resource has tenancy.virtualized_gpus &&
  (resource.tenancy.virtualized_gpus == 0 ||
   (context.limits.restricted_in_confidential_vm &&
    resource has attestation.vm_verified &&
    resource.attestation.vm_verified &&
    resource has attestation.gpus_verified &&
    resource.attestation.gpus_verified &&
    resource has attestation.confidential &&
    resource.attestation.confidential))
};

@id("storage.dedicated")
@title("Storage devices, controllers, front ends and data path serve this tenant alone")
@reason("Volumes of its own do not keep a tenant out of shared caches, queues and failovers.")
@remedy("Have the provider dedicate the storage, and sign a new architecture document. Unmount what is not the tenant's, and list the rest in the inventory's volumes")
@stage("preflight")
@nist("SC-4 AC-3")
@ccm("IVS-06")
@cis("3.3 3.12")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has storage.shared_parts &&
  resource.storage.shared_parts == 0 &&
  resource has storage.unlisted_volumes &&
  resource.storage.unlisted_volumes == 0
};

@id("network.dedicated")
@title("There is no overlay, and the switches carry no host from outside the inventory")
@reason("Hosts on one switch share its buffers and its control plane, whatever their VLANs or keys.")
@remedy("Have the provider move the other hosts off these switches. List the tenant's own in the inventory's other_hosts")
@stage("preflight")
@nist("SC-7 SC-7(21) SC-7(22) AC-4(21)")
@ccm("IVS-03 IVS-06")
@cis("12.2 13.4")
@iso("A.8.20 A.8.22")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has network.overlay &&
  !resource.network.overlay &&
  resource has network.foreign_hosts &&
  resource.network.foreign_hosts == 0
};

@id("network.non-blocking")
@title("Every leaf's uplinks carry as much as its downlinks")
@reason("Collectives load every link at once, so they run at the speed of the narrowest.")
@remedy("Have the provider add uplinks, or repair those that are down")
@stage("preflight")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@cis("12.2")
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
  resource has network.subscription_percent &&
  resource.network.subscription_percent <= context.limits.subscription_percent
};

@id("network.lossless")
@title("RoCE has PFC classified by DSCP, and ECN marks before it pauses")
@reason("RDMA recovers slowly from loss, and pauses that come before marks spread congestion.")
@remedy("Have the provider turn on PFC by DSCP and set the ECN threshold below the pause threshold. On the NICs: mlnx_qos --trust dscp --pfc")
@stage("preflight")
@nist("SC-6 SC-5(2)")
@ccm("IVS-02")
@cis("12.2")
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
  resource has network.pfc_by_dscp &&
  resource.network.pfc_by_dscp &&
  resource has network.ecn_before_pause &&
  resource.network.ecn_before_pause
};

@id("network.fabric-keys")
@title("InfiniBand's management keys are set")
@reason("Without them any host can reconfigure the fabric, its partitions included.")
@remedy("Have the provider set M_Key, SM_Key and SA_Key in the subnet manager, and sign a new fabric.config")
@stage("preflight")
@nist("SC-7 SC-7(21) SC-7(22) AC-4(21)")
@ccm("IVS-03 IVS-06")
@cis("12.2 13.4")
@iso("A.8.20 A.8.22")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted && resource.infiniband }
unless { resource has network.keys_set && resource.network.keys_set };
