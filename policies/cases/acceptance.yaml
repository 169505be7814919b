- name: preflight.bandwidth, with everything just inside its limit
  class: restricted
  given: { preflight.bandwidth_percent: 85, preflight.wrong_results: 0 }
  expect: { preflight.bandwidth: pass }

- name: preflight.bandwidth, with preflight.bandwidth_percent just outside
  class: restricted
  given: { preflight.bandwidth_percent: 84 }
  expect: { preflight.bandwidth: fail }

- name: preflight.bandwidth, with preflight.wrong_results just outside
  class: restricted
  given: { preflight.wrong_results: 1 }
  expect: { preflight.bandwidth: fail }

- name: preflight.bandwidth, without evidence
  class: restricted
  without: [preflight.bandwidth_percent]
  expect: { preflight.bandwidth: missing }

- name: preflight.bandwidth, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { preflight.bandwidth: not-applicable }

- name: preflight.no-drops, with everything just inside its limit
  class: restricted
  given: { preflight.drops: 0 }
  expect: { preflight.no-drops: pass }

- name: preflight.no-drops, with preflight.drops just outside
  class: restricted
  given: { preflight.drops: 1 }
  expect: { preflight.no-drops: fail }

- name: preflight.no-drops, without evidence
  class: restricted
  without: [preflight.drops]
  expect: { preflight.no-drops: missing }

- name: preflight.no-drops, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { preflight.no-drops: not-applicable }

- name: preflight.no-pause-storm, with everything just inside its limit
  class: restricted
  given: { preflight.paused_ppm: 10000, preflight.silent_nodes: 0 }
  expect: { preflight.no-pause-storm: pass }

- name: preflight.no-pause-storm, with preflight.paused_ppm just outside
  class: restricted
  given: { preflight.paused_ppm: 10001 }
  expect: { preflight.no-pause-storm: fail }

- name: preflight.no-pause-storm, with preflight.silent_nodes just outside
  class: restricted
  given: { preflight.silent_nodes: 1 }
  expect: { preflight.no-pause-storm: fail }

- name: preflight.no-pause-storm, without evidence
  class: restricted
  without: [preflight.paused_ppm]
  expect: { preflight.no-pause-storm: missing }

- name: preflight.no-pause-storm, on another fabric
  class: restricted
  given: { roce: false }
  expect: { preflight.no-pause-storm: not-applicable }

- name: soak.network-latency, with everything just inside its limit
  class: restricted
  given: { soak.network_tail_percent: 10, soak.wrong_results: 0 }
  expect: { soak.network-latency: pass }

- name: soak.network-latency, with soak.network_tail_percent just outside
  class: restricted
  given: { soak.network_tail_percent: 11 }
  expect: { soak.network-latency: fail }

- name: soak.network-latency, with soak.wrong_results just outside
  class: restricted
  given: { soak.wrong_results: 1 }
  expect: { soak.network-latency: fail }

- name: soak.network-latency, without evidence
  class: restricted
  without: [soak.network_tail_percent]
  expect: { soak.network-latency: missing }

- name: soak.network-latency, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { soak.network-latency: not-applicable }

- name: soak.network-bandwidth, with everything just inside its limit
  class: restricted
  given: { soak.network_floor_percent: 90 }
  expect: { soak.network-bandwidth: pass }

- name: soak.network-bandwidth, with soak.network_floor_percent just outside
  class: restricted
  given: { soak.network_floor_percent: 89 }
  expect: { soak.network-bandwidth: fail }

- name: soak.network-bandwidth, without evidence
  class: restricted
  without: [soak.network_floor_percent]
  expect: { soak.network-bandwidth: missing }

- name: soak.network-bandwidth, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { soak.network-bandwidth: not-applicable }

- name: soak.network-periodic, with everything just inside its limit
  class: restricted
  given: { soak.recurring_dips: 2 }
  expect: { soak.network-periodic: pass }

- name: soak.network-periodic, with soak.recurring_dips just outside
  class: restricted
  given: { soak.recurring_dips: 3 }
  expect: { soak.network-periodic: fail }

- name: soak.network-periodic, without evidence
  class: restricted
  without: [soak.recurring_dips]
  expect: { soak.network-periodic: missing }

- name: soak.network-periodic, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { soak.network-periodic: not-applicable }

- name: soak.storage-latency, with everything just inside its limit
  class: restricted
  given: { soak.storage_rise_percent: 20, soak.storage_spikes: 2 }
  expect: { soak.storage-latency: pass }

- name: soak.storage-latency, with soak.storage_rise_percent just outside
  class: restricted
  given: { soak.storage_rise_percent: 21 }
  expect: { soak.storage-latency: fail }

- name: soak.storage-latency, with soak.storage_spikes just outside
  class: restricted
  given: { soak.storage_spikes: 3 }
  expect: { soak.storage-latency: fail }

- name: soak.storage-latency, without evidence
  class: restricted
  without: [soak.storage_rise_percent]
  expect: { soak.storage-latency: missing }

- name: soak.storage-throughput, with everything just inside its limit
  class: restricted
  given: { soak.storage_floor_percent: 70 }
  expect: { soak.storage-throughput: pass, soak.storage-sustained: fail }

- name: soak.storage-throughput, with soak.storage_floor_percent just outside
  class: restricted
  given: { soak.storage_floor_percent: 69 }
  expect: { soak.storage-throughput: fail, soak.storage-sustained: fail }

- name: soak.storage-throughput, without evidence
  class: restricted
  without: [soak.storage_floor_percent]
  expect: { soak.storage-throughput: missing, soak.storage-sustained: missing }

- name: soak.storage-sustained, with everything just inside its limit
  class: restricted
  given: { soak.storage_floor_percent: 90 }
  expect: { soak.storage-sustained: pass }

- name: soak.storage-sustained, with soak.storage_floor_percent just outside
  class: restricted
  given: { soak.storage_floor_percent: 89 }
  expect: { soak.storage-sustained: fail }

- name: soak.storage-queue, with everything just inside its limit
  class: restricted
  given: { soak.queue_growth_percent: 20 }
  expect: { soak.storage-queue: pass }

- name: soak.storage-queue, with soak.queue_growth_percent just outside
  class: restricted
  given: { soak.queue_growth_percent: 21 }
  expect: { soak.storage-queue: fail }

- name: soak.storage-queue, without evidence
  class: restricted
  without: [soak.queue_growth_percent]
  expect: { soak.storage-queue: missing }

- name: soak.storage-daily, with everything just inside its limit
  class: restricted
  given: { soak.daily_spikes: 0 }
  expect: { soak.storage-daily: pass }

- name: soak.storage-daily, with soak.daily_spikes just outside
  class: restricted
  given: { soak.daily_spikes: 1 }
  expect: { soak.storage-daily: fail }

- name: soak.storage-daily, without evidence
  class: restricted
  without: [soak.daily_spikes]
  expect: { soak.storage-daily: missing }
