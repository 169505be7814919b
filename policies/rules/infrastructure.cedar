@id("storage.segregated")
@title("The tenant's volumes are separate and encrypted, and closed to other tenants")
@reason("Data sets and checkpoints outlast the job that the GPU rules protect.")
@remedy("Have the provider separate, encrypt and restrict the volumes, and sign a new architecture document")
@stage("preflight")
@nist("SC-4 SC-28 SC-28(1) AC-3")
@ccm("IVS-06 CEK-03")
@cis("3.3 3.11 3.12")
@hipaa("164.312(a)(1) 164.312(a)(2)(iv)")
@iso("A.8.3 A.8.24")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.sensitive }
unless
{
  resource has storage.separate &&
  resource.storage.separate &&
  resource has storage.others_denied &&
  resource.storage.others_denied &&
  (if
     context.limits.require_encrypted_storage
   then
     resource has storage.encrypted &&
     resource.storage.encrypted
   else
     true)
};

@id("network.segmented")
@title("East-west traffic is separated per tenant")
@reason("Collective traffic is not encrypted, and RDMA bypasses the host's firewall.")
@remedy("Have the provider give each tenant a partition key, a VLAN or a fabric of its own, and sign a new architecture document")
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
when { principal.sensitive }
unless { resource has network.segmented && resource.network.segmented };

@id("network.pen-tested")
@title("The network's separation was tested lately, with no cross-tenant finding open")
@reason("Separation that nobody has attacked is a design, not a result.")
@remedy("Commission a test of the east-west network and the fabric, close its cross-tenant findings, and sign the result (poolproof explain pentest)")
@nist("CA-8")
@ccm("TVM-06")
@cis("18.5")
@hipaa("164.308(a)(8)")
@iso("A.8.8")
@soc2("CC4.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.sensitive }
unless
{
  resource has pentest.age_days &&
  resource.pentest.age_days < context.limits.pentest_age_days &&
  resource has pentest.covers_network &&
  resource.pentest.covers_network &&
  resource has pentest.open_cross_tenant &&
  resource.pentest.open_cross_tenant == 0 &&
  (if
     principal.restricted &&
     context.limits.require_third_party_pentest
   then
     resource has pentest.third_party &&
     resource.pentest.third_party
   else
     true)
};

@id("management.isolated")
@title("Tenants cannot reach the management plane, and administrators use a second factor")
@reason("Whoever reaches a BMC owns the node beneath every other control.")
@remedy("Have the provider close BMCs and the management plane to tenants and require multi-factor login, and sign a new architecture document")
@stage("preflight")
@nist("SC-2 SC-7(13) IA-2(1)")
@ccm("IAM-14")
@cis("6.5 12.3")
@hipaa("164.312(d)")
@iso("A.8.5 A.8.22")
@soc2("CC6.1")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.sensitive }
unless
{
  resource has management.bmcs_reachable &&
  !resource.management.bmcs_reachable &&
  resource has management.plane_reachable &&
  !resource.management.plane_reachable &&
  (if
     context.limits.require_multi_factor_login
   then
     resource has management.multi_factor &&
     resource.management.multi_factor
   else
     true)
};
