# What the alerts compare with. Keep these equal to the signed baseline.
groups:
  - name: poolproof-baselines
    rules:
      - { record: poolproof_baseline, labels: { signal: probe }, expr: vector(360e9) }       # bytes a second
      - { record: poolproof_baseline, labels: { signal: read_p99 }, expr: vector(0.001) }    # seconds
      - { record: poolproof_baseline, labels: { signal: congestion }, expr: vector(200) }    # a second
      - { record: poolproof_expected_flow, labels: { flow: ntp }, expr: vector(1) }
      # 1 during a maintenance window, in Unix seconds.
      - { record: poolproof_maintenance, expr: vector(time() > bool 1768874400) * (time() < bool 1768881600) }
