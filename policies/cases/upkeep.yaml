- name: recovery.spares, with everything just inside its limit
  class: restricted
  given: { recovery.spares: 1, recovery.stray_spares: 0, recovery.shared_spares: false }
  expect: { recovery.spares: pass }

- name: recovery.spares, with recovery.spares just outside
  class: restricted
  given: { recovery.spares: 0 }
  expect: { recovery.spares: fail }

- name: recovery.spares, with recovery.stray_spares just outside
  class: restricted
  given: { recovery.stray_spares: 1 }
  expect: { recovery.spares: fail }

- name: recovery.spares, with recovery.shared_spares just outside
  class: restricted
  given: { recovery.shared_spares: true }
  expect: { recovery.spares: fail }

- name: recovery.spares, without evidence
  class: restricted
  without: [recovery.spares]
  expect: { recovery.spares: missing }

- name: recovery.checkpoint-path, with everything just inside its limit
  class: restricted
  given: { recovery.unmounted_spares: 0 }
  expect: { recovery.checkpoint-path: pass }

- name: recovery.checkpoint-path, with recovery.unmounted_spares just outside
  class: restricted
  given: { recovery.unmounted_spares: 1 }
  expect: { recovery.checkpoint-path: fail }

- name: recovery.checkpoint-path, without evidence
  class: restricted
  without: [recovery.unmounted_spares]
  expect: { recovery.checkpoint-path: missing }

- name: recovery.drill, with everything just inside its limit
  class: restricted
  given: { recovery.drill_age_days: 364, recovery.drill_faults: 0 }
  expect: { recovery.drill: pass }

- name: recovery.drill, with recovery.drill_age_days just outside
  class: restricted
  given: { recovery.drill_age_days: 365 }
  expect: { recovery.drill: fail }

- name: recovery.drill, with recovery.drill_faults just outside
  class: restricted
  given: { recovery.drill_faults: 1 }
  expect: { recovery.drill: fail }

- name: recovery.drill, without evidence
  class: restricted
  without: [recovery.drill_age_days]
  expect: { recovery.drill: missing }

- name: maintenance.protocol, with everything just inside its limit
  class: restricted
  given: { maintenance.undocumented: 0 }
  expect: { maintenance.protocol: pass }

- name: maintenance.protocol, with maintenance.undocumented just outside
  class: restricted
  given: { maintenance.undocumented: 1 }
  expect: { maintenance.protocol: fail }

- name: maintenance.protocol, without evidence
  class: restricted
  without: [maintenance.undocumented]
  expect: { maintenance.protocol: missing }

- name: maintenance.no-shared-path, with everything just inside its limit
  class: restricted
  given: { maintenance.faults: 0 }
  expect: { maintenance.no-shared-path: pass }

- name: maintenance.no-shared-path, with maintenance.faults just outside
  class: restricted
  given: { maintenance.faults: 1 }
  expect: { maintenance.no-shared-path: fail }

- name: maintenance.no-shared-path, without evidence
  class: restricted
  without: [maintenance.faults]
  expect: { maintenance.no-shared-path: missing }
