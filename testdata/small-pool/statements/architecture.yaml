kind: architecture
pool: training
storage:
  separation: logical
  encrypted_at_rest: true
  other_tenants_denied: true
network:
  separation: partition-key
management:
  tenants_reach_bmcs: false
  tenants_reach_management_plane: false
  multi_factor_login: true
