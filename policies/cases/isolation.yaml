- name: a shared pool hands out whole GPUs
  given: { dedicated: false, principal.owns_pool: false }
  expect: { isolation.strongest-layer: pass, attestation.hardware: pass }

- name: one tenant time-slices its own GPUs
  given: { isolation.soft_sharing: [time-slicing] }
  expect: { isolation.strongest-layer: pass }

- name: a shared pool offers MPS
  given: { dedicated: false, principal.owns_pool: false, isolation.soft_sharing: [mps] }
  expect: { isolation.strongest-layer: fail }

- name: two tenants hold one GPU
  given: { dedicated: false, principal.owns_pool: false, isolation.shared_devices: 1 }
  expect: { isolation.strongest-layer: fail }

- name: a vGPU has neighbours even on a dedicated pool
  given: { isolation.time_sliced_vgpus: 1 }
  expect: { isolation.strongest-layer: fail }

- name: a shared pool's sharing is unknown
  given: { dedicated: false, principal.owns_pool: false }
  without: [isolation.soft_sharing]
  expect: { isolation.strongest-layer: missing }

- name: a fault outweighs what is unknown
  given: { isolation.time_sliced_vgpus: 1 }
  without: [isolation.shared_devices]
  expect: { isolation.strongest-layer: fail }

- name: four tenants
  given: { isolation.tenants: 4 }
  expect: { isolation.density: pass }

- name: five tenants
  given: { isolation.tenants: 5 }
  expect: { isolation.density: fail }

- name: the tenants are unknown
  without: [isolation.tenants]
  expect: { isolation.density: missing }

- name: a site allows five tenants
  given: { isolation.tenants: 5, limits.tenants_per_node: 5 }
  expect: { isolation.density: pass }

- name: a shared pool's attestation fails
  given: { dedicated: false, principal.owns_pool: false, attestation.verified: false }
  expect: { attestation.hardware: fail }

- name: a shared pool has no attestation
  given: { dedicated: false, principal.owns_pool: false }
  without: [attestation]
  expect: { attestation.hardware: missing }

- name: a dedicated pool needs none
  without: [attestation]
  expect: { attestation.hardware: not-applicable }

- name: a quote will do where the GPUs cannot attest
  given: { dedicated: false, principal.owns_pool: false }
  without: [attestation.gpus_verified, attestation.confidential]
  expect: { attestation.hardware: pass }

- name: a site requires the GPUs' reports, and has only a quote
  given: { limits.require_gpu_attestation: true }
  without: [attestation.gpus_verified]
  expect: { attestation.hardware: missing }

- name: a site requires a quote, and has only the GPUs' reports
  given: { limits.require_tpm_quote: true }
  without: [attestation.host_verified]
  expect: { attestation.hardware: missing }

- name: confidential mode is required and on
  given: { limits.require_confidential_mode: true }
  expect: { attestation.hardware: pass }

- name: confidential mode is required and off
  given: { limits.require_confidential_mode: true, attestation.confidential: false }
  expect: { attestation.hardware: fail }

- name: confidential mode has only the driver's word
  given: { limits.require_confidential_mode: true }
  without: [attestation.gpus_verified]
  expect: { attestation.hardware: missing }

- name: both forms are required and hold
  given: { limits.require_gpu_attestation: true, limits.require_tpm_quote: true }
  expect: { attestation.hardware: pass }

- name: both forms are required and fail
  given:
    limits.require_gpu_attestation: true
    limits.require_tpm_quote: true
    attestation.gpus_verified: false
    attestation.host_verified: false
  expect: { attestation.hardware: fail }

- name: no confidential VM is needed by default
  class: restricted
  without: [attestation]
  expect: { attestation.confidential-vm: not-applicable }

- name: a confidential VM is required and attested
  given: { limits.require_confidential_vm: true }
  expect: { attestation.confidential-vm: pass }

- name: a confidential VM is required, and there is no report
  given: { limits.require_confidential_vm: true }
  without: [attestation.vm_verified]
  expect: { attestation.confidential-vm: missing }

- name: a confidential VM is required, and its report is bad
  given: { limits.require_confidential_vm: true, attestation.vm_verified: false }
  expect: { attestation.confidential-vm: fail }

- name: a confidential VM has GPUs that fail to attest
  given: { limits.require_confidential_vm: true, attestation.gpus_verified: false }
  expect: { attestation.confidential-vm: fail }

- name: a confidential VM has GPUs that are not in confidential mode
  given: { limits.require_confidential_vm: true, attestation.confidential: false }
  expect: { attestation.confidential-vm: fail }

- name: only restricted work needs a confidential VM, and this is sensitive
  given: { limits.require_confidential_vm_for_restricted: true, attestation.vm_verified: false }
  expect: { attestation.confidential-vm: not-applicable }

- name: only restricted work needs a confidential VM, and this is restricted
  class: restricted
  given: { limits.require_confidential_vm_for_restricted: true, attestation.vm_verified: false }
  expect: { attestation.confidential-vm: fail }
