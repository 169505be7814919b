# The pool that every case starts from: dedicated to the tenant that asks, with all its evidence
# in order. A case's `class` sets principal.level, principal.sensitive and principal.restricted.
principal.tenant: ""
principal.owns_pool: true
principal.system: false
dedicated: true
max_level: 2
may_hold_sensitive: true
has_fabric: true

inventory.in_service: true
inventory.mismatched_gpus: 0
inventory.gpus: 8
inventory.models: [NVIDIA H100 80GB HBM3]
attestation.verified: true
tenancy.strangers: 0
neighbours.sensitive: 0
neighbours.unapproved: 0
neighbours.uncleared_gpus: 0
assignment.strangers: 0
assignment.recent_breaches: 0
assignment.loopholes: 0
isolation.soft_sharing: []
isolation.shared_devices: 0
isolation.time_sliced_vgpus: 0
isolation.tenants: 1
driver.deviations: 0
driver.pending_changes: 0
driver.fixed: true
driver.toolkit_fixed: true
driver.debug_open: false
driver.branch: 580
runtime.changed_files: 0
runtime.unapproved_containers: 0
memory.scrub_disabled: false
memory.uncleared_gpus: 0
memory.stale_holders: 0
memory.idle_used_mib: 1
memory.promised_percent: 0
memory.oom_errors: 0
memory.spilling: false
telemetry.longest_gap_seconds: 30
telemetry.xids: []
telemetry.mmu_faults: 0
telemetry.ungranted_utilization_percent: 0
telemetry.overdue_workloads: 0
telemetry.egress_percent: 100

storage.separate: true
storage.encrypted: true
storage.others_denied: true
network.segmented: true
management.bmcs_reachable: false
management.plane_reachable: false
management.multi_factor: true
pentest.age_days: 30
pentest.covers_network: true
pentest.open_cross_tenant: 0
pentest.third_party: true

workload.escapes: []
workload.unapproved: 0
workload.states_memory: true
workload.memory_mib: 40000
workload.device_memory_mib: 81559
