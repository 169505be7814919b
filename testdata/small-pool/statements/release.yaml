kind: release
pool: training
until: 2026-12-01T00:00:00Z
artifacts:
  - name: registry.example.com/trainer
    digest: sha256:06ea17a8981d25b0315ff17bd1ebad3d95c15a3f8b764eaadb93612d9b61a54e
