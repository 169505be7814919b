// Invariants are never enforced. `poolproof policy prove` shows that whatever the rules allow meets them.
@id("invariant.dedicated-means-dedicated")
@title("No other tenant's work is allowed on a dedicated pool")
@remedy("Keep tenancy.reserved at the level deny, for every class")
forbid (
  principal,
  action,
  resource is Pool
)
when { resource.dedicated && !principal.system }
unless { principal.owns_pool };

@id("invariant.general-pools-stay-general")
@title("Sensitive work is never allowed on a pool that is kept for general work")
@remedy("Keep tenancy.class-ceiling at the level deny")
forbid (
  principal,
  action,
  resource is Pool
)
when { principal.sensitive && !principal.system }
unless { resource.may_hold_sensitive };

@id("invariant.sharing-is-proved")
@title("Sensitive work shares a node only under attestation, hardware partitions and continuous telemetry")
@remedy("Keep attestation.hardware, isolation.strongest-layer and telemetry.continuous at the level deny")
forbid (
  principal,
  action == Action::"host",
  resource is Node
)
when { principal.sensitive && !resource.dedicated }
unless
{
  resource has attestation.verified &&
  resource.attestation.verified &&
  resource has isolation.soft_sharing &&
  resource.isolation.soft_sharing.isEmpty() &&
  resource has telemetry.longest_gap_seconds
};

@id("invariant.sensitive-work-is-confined")
@title("A tenant's sensitive workload is confined and approved")
@remedy("Keep workload.confined, artifacts.signed and tenancy.class-ceiling at the level deny")
forbid (
  principal,
  action == Action::"run",
  resource is Node
)
when { principal.sensitive && !principal.system }
unless
{
  context.workload.escapes.isEmpty() &&
  context has workload.unapproved &&
  context.workload.unapproved == 0
};

@id("invariant.restricted-work-is-alone")
@title("Restricted work is allowed only on a dedicated pool whose switches and storage serve nobody else")
@remedy("Keep tenancy.dedicated, network.dedicated and storage.dedicated at the level deny")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource.dedicated &&
  resource has network.foreign_hosts &&
  resource.network.foreign_hosts == 0 &&
  resource has storage.shared_parts &&
  resource.storage.shared_parts == 0
};
