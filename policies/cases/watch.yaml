- name: watch.bandwidth, with everything just inside its limit
  class: restricted
  given: { watch.probe_percent: 85 }
  expect: { watch.bandwidth: pass }

- name: watch.bandwidth, with watch.probe_percent just outside
  class: restricted
  given: { watch.probe_percent: 84 }
  expect: { watch.bandwidth: fail }

- name: watch.bandwidth, without evidence
  class: restricted
  without: [watch.probe_percent]
  expect: { watch.bandwidth: missing }

- name: watch.bandwidth, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { watch.bandwidth: not-applicable }

- name: watch.retransmits, with everything just inside its limit
  class: restricted
  given: { watch.retransmit_ppm: 1000 }
  expect: { watch.retransmits: pass }

- name: watch.retransmits, with watch.retransmit_ppm just outside
  class: restricted
  given: { watch.retransmit_ppm: 1001 }
  expect: { watch.retransmits: fail }

- name: watch.retransmits, without evidence
  class: restricted
  without: [watch.retransmit_ppm]
  expect: { watch.retransmits: missing }

- name: watch.retransmits, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { watch.retransmits: not-applicable }

- name: watch.congestion, with everything just inside its limit
  class: restricted
  given: { watch.congestion_percent: 200 }
  expect: { watch.congestion: pass }

- name: watch.congestion, with watch.congestion_percent just outside
  class: restricted
  given: { watch.congestion_percent: 201 }
  expect: { watch.congestion: fail }

- name: watch.congestion, without evidence
  class: restricted
  without: [watch.congestion_percent]
  expect: { watch.congestion: missing }

- name: watch.congestion, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { watch.congestion: not-applicable }

- name: watch.storage-latency, with everything just inside its limit
  class: restricted
  given: { watch.read_latency_percent: 200 }
  expect: { watch.storage-latency: pass }

- name: watch.storage-latency, with watch.read_latency_percent just outside
  class: restricted
  given: { watch.read_latency_percent: 201 }
  expect: { watch.storage-latency: fail }

- name: watch.storage-latency, without evidence
  class: restricted
  without: [watch.read_latency_percent]
  expect: { watch.storage-latency: missing }

- name: watch.foreign-path, with everything just inside its limit
  class: restricted
  given: { watch.foreign_transfers: 0 }
  expect: { watch.foreign-path: pass }

- name: watch.foreign-path, with watch.foreign_transfers just outside
  class: restricted
  given: { watch.foreign_transfers: 1 }
  expect: { watch.foreign-path: fail }

- name: watch.foreign-path, without evidence
  class: restricted
  without: [watch.foreign_transfers]
  expect: { watch.foreign-path: missing }

- name: watch.management-traffic, with everything just inside its limit
  class: restricted
  given: { watch.management_transfers: 0 }
  expect: { watch.management-traffic: pass }

- name: watch.management-traffic, with watch.management_transfers just outside
  class: restricted
  given: { watch.management_transfers: 1 }
  expect: { watch.management-traffic: fail }

- name: watch.management-traffic, without evidence
  class: restricted
  without: [watch.management_transfers]
  expect: { watch.management-traffic: missing }
