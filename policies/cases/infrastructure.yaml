- name: volumes are separate, encrypted and closed
  expect: { storage.segregated: pass }

- name: tenants share volumes
  given: { storage.separate: false }
  expect: { storage.segregated: fail }

- name: volumes are not encrypted
  given: { storage.encrypted: false }
  expect: { storage.segregated: fail }

- name: other tenants can mount the volumes
  given: { storage.others_denied: false }
  expect: { storage.segregated: fail }

- name: nothing is stated of storage
  without: [storage]
  expect: { storage.segregated: missing }

- name: a site does without encryption
  given: { storage.encrypted: false, limits.require_encrypted_storage: false }
  expect: { storage.segregated: pass }

- name: each tenant has a partition
  expect: { network.segmented: pass }

- name: one flat network
  given: { network.segmented: false }
  expect: { network.segmented: fail }

- name: nothing is stated of the network
  without: [network]
  expect: { network.segmented: missing }

- name: the operator's own test, almost a year old
  given: { pentest.age_days: 364, pentest.third_party: false }
  expect: { network.pen-tested: pass }

- name: the test is a year old
  given: { pentest.age_days: 365 }
  expect: { network.pen-tested: fail }

- name: the fabric was out of scope
  given: { pentest.covers_network: false }
  expect: { network.pen-tested: fail }

- name: a cross-tenant finding is open
  given: { pentest.open_cross_tenant: 1 }
  expect: { network.pen-tested: fail }

- name: there was no test
  without: [pentest]
  expect: { network.pen-tested: missing }

- name: restricted work with a third party's test
  class: restricted
  expect: { network.pen-tested: pass }

- name: restricted work with the operator's own test
  class: restricted
  given: { pentest.third_party: false }
  expect: { network.pen-tested: fail }

- name: a site takes its own test for restricted work
  class: restricted
  given: { pentest.third_party: false, limits.require_third_party_pentest: false }
  expect: { network.pen-tested: pass }

- name: the management plane is closed
  expect: { management.isolated: pass }

- name: tenants reach the BMCs
  given: { management.bmcs_reachable: true }
  expect: { management.isolated: fail }

- name: tenants reach the management plane
  given: { management.plane_reachable: true }
  expect: { management.isolated: fail }

- name: administrators have one factor
  given: { management.multi_factor: false }
  expect: { management.isolated: fail }

- name: nothing is stated of management
  without: [management]
  expect: { management.isolated: missing }

- name: a site does without a second factor
  given: { management.multi_factor: false, limits.require_multi_factor_login: false }
  expect: { management.isolated: pass }
