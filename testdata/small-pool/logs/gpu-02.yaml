kind: clearing
pool: training
node: gpu-02
uses: []
records:
  - gpu: GPU-5a119002-0000-4000-8000-000000000000
    at: 2026-08-25T08:00:00Z
    method: reset
    check: { used_mib: 1 }
  - gpu: GPU-5a119002-0000-4000-8000-000000000001
    at: 2026-08-25T08:00:00Z
    method: reset
    check: { used_mib: 1 }
---
kind: telemetry.memory
pool: training
node: gpu-02
oom_errors: 0
---
kind: telemetry.traffic
pool: training
node: gpu-02
bytes_per_second: 4200000
