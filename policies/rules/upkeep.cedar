@id("recovery.spares")
@title("Spares are set aside in advance, on the same fabric")
@reason("A node that is borrowed in a hurry brings another tenant's past and paths with it.")
@remedy("Have the provider set spares aside on the pool's fabric. List them in the pool's nodes, and as spares in the inventory")
@stage("soak")
@nist("CP-10")
@iso("A.8.14")
@soc2("A1.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has recovery.spares &&
  resource.recovery.spares >= context.limits.least_spares &&
  resource has recovery.stray_spares &&
  resource.recovery.stray_spares == 0 &&
  resource has recovery.shared_spares &&
  !resource.recovery.shared_spares
};

@id("recovery.checkpoint-path")
@title("Spares already have the dedicated storage path")
@reason("Otherwise a recovery reads its checkpoint by whatever path is quickest to set up.")
@remedy("Mount the checkpoint volumes on each spare, and import the storage listings again")
@stage("soak")
@nist("CP-10")
@iso("A.8.14")
@soc2("A1.2")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has recovery.unmounted_spares && resource.recovery.unmounted_spares == 0 };

@id("recovery.drill")
@title("A recent drill kept the replacement inside the isolation")
@reason("Isolation is most often lost while recovering.")
@remedy("Fail a node on purpose, replace it with a spare, and sign the record (poolproof explain drill)")
@stage("soak")
@nist("CP-4 CP-10")
@iso("A.8.14")
@soc2("A1.3")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless
{
  resource has recovery.drill_age_days &&
  resource.recovery.drill_age_days < context.limits.drill_age_days &&
  resource has recovery.drill_faults &&
  resource.recovery.drill_faults == 0
};

@id("maintenance.protocol")
@title("The maintenance protocol keeps the pool isolated, and promises notice")
@reason("Updates, provisioning and failovers are where shared systems come back in.")
@remedy("Have the provider put all four promises in writing, and sign a new architecture document")
@stage("soak")
@nist("MA-2 MA-4")
@cis("12.3")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has maintenance.undocumented && resource.maintenance.undocumented == 0 };

@id("maintenance.no-shared-path")
@title("No recent maintenance used a shared path or came without notice")
@reason("A protocol counts only as far as it was followed.")
@remedy("Find out what the event exposed. It counts until it is old enough, or until you sign a waiver")
@stage("soak")
@nist("MA-2 MA-4")
@cis("12.3")
forbid (
  principal,
  action == Action::"host",
  resource is Pool
)
when { principal.restricted }
unless { resource has maintenance.faults && resource.maintenance.faults == 0 };
