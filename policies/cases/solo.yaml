- name: tenancy.dedicated, with everything just inside its limit
  class: restricted
  given: { dedicated: true }
  expect: { tenancy.dedicated: pass }

- name: tenancy.dedicated, with dedicated just outside
  class: restricted
  given: { dedicated: false }
  expect: { tenancy.dedicated: fail }

- name: tenancy.bare-metal, with everything just inside its limit
  class: restricted
  given: { tenancy.virtualized_gpus: 0 }
  expect: { tenancy.bare-metal: pass }

- name: tenancy.bare-metal, with tenancy.virtualized_gpus just outside
  class: restricted
  given: { tenancy.virtualized_gpus: 1 }
  expect: { tenancy.bare-metal: fail }

- name: tenancy.bare-metal, in an attested confidential VM that the site accepts
  class: restricted
  given: { tenancy.virtualized_gpus: 8, limits.restricted_in_confidential_vm: true }
  expect: { tenancy.bare-metal: pass }

- name: tenancy.bare-metal, in a VM whose report is bad
  class: restricted
  given: { tenancy.virtualized_gpus: 8, limits.restricted_in_confidential_vm: true, attestation.vm_verified: false }
  expect: { tenancy.bare-metal: fail }

- name: tenancy.bare-metal, in a VM whose GPUs fail to attest
  class: restricted
  given: { tenancy.virtualized_gpus: 8, limits.restricted_in_confidential_vm: true, attestation.gpus_verified: false }
  expect: { tenancy.bare-metal: fail }

- name: tenancy.bare-metal, in a VM whose GPUs are not in confidential mode
  class: restricted
  given: { tenancy.virtualized_gpus: 8, limits.restricted_in_confidential_vm: true, attestation.confidential: false }
  expect: { tenancy.bare-metal: fail }

- name: tenancy.bare-metal, without evidence
  class: restricted
  without: [tenancy.virtualized_gpus]
  expect: { tenancy.bare-metal: missing }

- name: storage.dedicated, with everything just inside its limit
  class: restricted
  given: { storage.shared_parts: 0, storage.unlisted_volumes: 0 }
  expect: { storage.dedicated: pass }

- name: storage.dedicated, with storage.shared_parts just outside
  class: restricted
  given: { storage.shared_parts: 1 }
  expect: { storage.dedicated: fail }

- name: storage.dedicated, with storage.unlisted_volumes just outside
  class: restricted
  given: { storage.unlisted_volumes: 1 }
  expect: { storage.dedicated: fail }

- name: storage.dedicated, without evidence
  class: restricted
  without: [storage.shared_parts]
  expect: { storage.dedicated: missing }

- name: network.dedicated, with everything just inside its limit
  class: restricted
  given: { network.overlay: false, network.foreign_hosts: 0 }
  expect: { network.dedicated: pass }

- name: network.dedicated, with network.overlay just outside
  class: restricted
  given: { network.overlay: true }
  expect: { network.dedicated: fail }

- name: network.dedicated, with network.foreign_hosts just outside
  class: restricted
  given: { network.foreign_hosts: 1 }
  expect: { network.dedicated: fail }

- name: network.dedicated, without evidence
  class: restricted
  without: [network.overlay]
  expect: { network.dedicated: missing }

- name: network.non-blocking, with everything just inside its limit
  class: restricted
  given: { network.subscription_percent: 100 }
  expect: { network.non-blocking: pass }

- name: network.non-blocking, with network.subscription_percent just outside
  class: restricted
  given: { network.subscription_percent: 101 }
  expect: { network.non-blocking: fail }

- name: network.non-blocking, without evidence
  class: restricted
  without: [network.subscription_percent]
  expect: { network.non-blocking: missing }

- name: network.non-blocking, on another fabric
  class: restricted
  given: { has_fabric: false }
  expect: { network.non-blocking: not-applicable }

- name: network.lossless, with everything just inside its limit
  class: restricted
  given: { network.pfc_by_dscp: true, network.ecn_before_pause: true }
  expect: { network.lossless: pass }

- name: network.lossless, with network.pfc_by_dscp just outside
  class: restricted
  given: { network.pfc_by_dscp: false }
  expect: { network.lossless: fail }

- name: network.lossless, with network.ecn_before_pause just outside
  class: restricted
  given: { network.ecn_before_pause: false }
  expect: { network.lossless: fail }

- name: network.lossless, without evidence
  class: restricted
  without: [network.pfc_by_dscp]
  expect: { network.lossless: missing }

- name: network.lossless, on another fabric
  class: restricted
  given: { roce: false }
  expect: { network.lossless: not-applicable }

- name: network.fabric-keys, with everything just inside its limit
  class: restricted
  given: { network.keys_set: true }
  expect: { network.fabric-keys: pass }

- name: network.fabric-keys, with network.keys_set just outside
  class: restricted
  given: { network.keys_set: false }
  expect: { network.fabric-keys: fail }

- name: network.fabric-keys, without evidence
  class: restricted
  without: [network.keys_set]
  expect: { network.fabric-keys: missing }

- name: network.fabric-keys, on another fabric
  class: restricted
  given: { infiniband: false }
  expect: { network.fabric-keys: not-applicable }
