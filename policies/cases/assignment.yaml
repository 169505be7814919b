- name: the node is as enrolled
  expect: { inventory.enrolled: pass }

- name: the node is a spare
  given: { inventory.in_service: false }
  expect: { inventory.enrolled: fail }

- name: a GPU was swapped
  given: { inventory.mismatched_gpus: 1 }
  expect: { inventory.enrolled: fail }

- name: there is no inventory
  without: [inventory]
  expect: { inventory.enrolled: missing }

- name: restricted work on a node that the inventory names
  class: restricted
  expect: { inventory.named: pass }

- name: restricted work on a node that is enrolled by its type
  class: restricted
  given: { inventory.named: false }
  expect: { inventory.named: fail }

- name: sensitive work on a node that is enrolled by its type
  class: sensitive
  given: { inventory.named: false }
  expect: { inventory.named: not-applicable }

- name: restricted work with no inventory
  class: restricted
  without: [inventory]
  expect: { inventory.named: missing, inventory.enrolled: missing }

- name: every process was granted its GPU
  expect: { assignment.proved: pass }

- name: an unauthorised process
  given: { assignment.strangers: 1 }
  expect: { assignment.proved: fail }

- name: the processes are unknown
  without: [assignment.strangers]
  expect: { assignment.proved: missing }

- name: a quiet day
  assumes: { limits.breach_hold_hours: 24 }
  expect: { assignment.no-recent-breach: pass }

- name: the stranger has gone, and the hold has not ended
  given: { assignment.recent_breaches: 1 }
  expect: { assignment.no-recent-breach: fail }

- name: the history is unknown
  without: [assignment.recent_breaches]
  expect: { assignment.no-recent-breach: missing }

- name: the runtime enforces grants
  expect: { assignment.enforced: pass }

- name: any container can ask for every GPU
  given: { assignment.loopholes: 1 }
  expect: { assignment.enforced: fail }

- name: the runtime's settings are unknown
  without: [assignment.loopholes]
  expect: { assignment.enforced: missing }

- name: an hour unwatched is within the limit
  given: { assignment.unwatched_minutes: 60 }
  expect: { assignment.watched: pass }

- name: a minute more is not
  given: { assignment.unwatched_minutes: 61 }
  expect: { assignment.watched: fail }

- name: a node with no chain is not asked to have been watched
  given: { assignment.unwatched_minutes: 1440, assignment.chained: false }
  expect: { assignment.watched: pass }

- name: a lost or damaged document closes any node
  given: { assignment.history_breaks: 1, assignment.chained: false }
  expect: { assignment.watched: fail }

- name: a pool requires a chain, and the node has none
  without: [assignment.chained]
  expect: { assignment.watched: missing }
