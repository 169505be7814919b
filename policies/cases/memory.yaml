- name: the scrub is on
  expect: { memory.scrub-on: pass }

- name: the scrub is disabled
  given: { memory.scrub_disabled: true }
  expect: { memory.scrub-on: fail }

- name: the scrub's setting is unknown
  without: [memory.scrub_disabled]
  expect: { memory.scrub-on: missing }

- name: every GPU was cleared
  expect: { memory.cleared: pass }

- name: one GPU's clearing was assumed
  given: { memory.uncleared_gpus: 1 }
  expect: { memory.cleared: fail }

- name: there is no clearing log
  without: [memory.uncleared_gpus]
  expect: { memory.cleared: missing }

- name: an idle GPU shows 64 MiB
  given: { memory.idle_used_mib: 64 }
  expect: { memory.no-residue: pass }

- name: an idle GPU shows 65 MiB
  given: { memory.idle_used_mib: 65 }
  expect: { memory.no-residue: fail }

- name: an ended job's process lives on
  given: { memory.stale_holders: 1 }
  expect: { memory.no-residue: fail }

- name: the memory in use is unknown
  without: [memory.idle_used_mib]
  expect: { memory.no-residue: missing }

- name: all of a GPU is promised
  given: { memory.promised_percent: 100 }
  expect: { memory.no-overcommit: pass }

- name: more than all is promised
  given: { memory.promised_percent: 101 }
  expect: { memory.no-overcommit: fail }

- name: the grants are unknown
  without: [memory.promised_percent]
  expect: { memory.no-overcommit: missing }

- name: the workload just fits
  given: { workload.memory_mib: 81559 }
  expect: { memory.fits: pass }

- name: the workload needs one MiB more
  given: { workload.memory_mib: 81560 }
  expect: { memory.fits: fail }

- name: the device's size is unknown
  without: [workload.device_memory_mib]
  expect: { memory.fits: missing }

- name: the workload states no need
  given: { workload.states_memory: false }
  without: [workload.memory_mib]
  expect: { memory.fits: not-applicable }

- name: two out-of-memory errors
  given: { memory.oom_errors: 2 }
  expect: { memory.pressure: pass }

- name: three out-of-memory errors
  given: { memory.oom_errors: 3 }
  expect: { memory.pressure: fail }

- name: memory spills to the host
  given: { memory.spilling: true }
  expect: { memory.pressure: fail }

- name: nothing reports memory pressure
  without: [memory.oom_errors, memory.spilling]
  expect: { memory.pressure: missing }

- name: general work may ask for more than there is
  class: general
  given: { workload.memory_mib: 81560 }
  expect: { memory.fits: not-applicable }
