@id("isolation.strongest-layer")
@title("Tenants get whole GPUs or separate MIG GPU instances")
@reason("Time-slicing, MPS, shards, HAMi and shared compute instances leave tenants in one fault domain. The guest of a time-sliced vGPU cannot even see its neighbours.")
@remedy("Turn off the sharing and hand out whole GPUs or MIG GPU instances, or dedicate the pool")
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
unless
{
  resource has isolation.time_sliced_vgpus &&
  resource.isolation.time_sliced_vgpus == 0 &&
  resource has isolation.shared_devices &&
  resource.isolation.shared_devices == 0 &&
  (if
     resource.dedicated
   then
     true
   else
     resource has isolation.soft_sharing &&
     resource.isolation.soft_sharing.isEmpty())
};

@id("isolation.density")
@title("Few tenants share a node")
@reason("Each tenant on a node is one more party that can attack its kernel and driver.")
@remedy("Spread the tenants over more nodes")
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
unless
{ resource has isolation.tenants && resource.isolation.tenants <= context.limits.tenants_per_node };

@id("attestation.hardware")
@title("A shared node proves its state with a chip's key")
@reason("Tenants who share a node cannot rest on the word of software that any of them might have subverted.")
@remedy("Attest again under a new challenge. If a chip, firmware or boot changed on purpose, sign a new inventory or baseline; if not, take the node out of service")
@nist("IA-3 IA-3(4) SI-7(9)")
@ccm("DCS-08")
@iso("A.8.9")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when
{
  principal.sensitive &&
  (!resource.dedicated ||
   context.limits.require_gpu_attestation ||
   context.limits.require_tpm_quote ||
   context.limits.require_confidential_mode)
}
unless
{
  resource has attestation.verified &&
  resource.attestation.verified &&
  (if
     context.limits.require_gpu_attestation ||
     context.limits.require_confidential_mode
   then
     resource has attestation.gpus_verified &&
     resource.attestation.gpus_verified
   else
     true) &&
  (if
     context.limits.require_tpm_quote
   then
     resource has attestation.host_verified &&
     resource.attestation.host_verified
   else
     true) &&
  (if
     context.limits.require_confidential_mode
   then
     resource has attestation.confidential &&
     resource.attestation.confidential
   else
     true)
};

@id("attestation.confidential-vm")
@title("The node is an attested confidential VM, and its GPUs are in confidential mode")
@reason("Otherwise the provider's hypervisor can read the workload's memory, and what passes to its GPUs.")
@remedy("Run the agent with --attest gpu,vm on a confidential VM. If its image changed on purpose, draft and sign a new baseline; if not, take the node out of service")
@nist("IA-3(4) SC-39 SI-7(9)")
@ccm("IVS-06")
@hipaa("164.312(a)(1)")
@iso("A.8.3")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when
{
  (principal.sensitive && context.limits.require_confidential_vm) ||
  (principal.restricted && context.limits.require_confidential_vm_for_restricted)
}
unless
{
  resource has attestation.vm_verified &&
  resource.attestation.vm_verified &&
  resource has attestation.gpus_verified &&
  resource.attestation.gpus_verified &&
  resource has attestation.confidential &&
  resource.attestation.confidential
};
