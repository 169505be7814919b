# Made by `poolproof alerts` from the limits that the watch rules use. They read the metrics that the
# runbook's scripts write, and the baselines in baselines.yaml.
groups:
  - name: poolproof
    rules:
      - alert: PoolproofSlowProbe
        expr: 100 * poolproof_probe_bytes_per_second < 85 * scalar(poolproof_baseline{signal="probe"})
        for: 5m
        labels: { severity: critical, rule: watch.bandwidth }
        annotations: { summary: The probe is far below its baseline }
      - alert: PoolproofRetransmits
        expr: 1e6 * increase(poolproof_retransmits_total[2m]) > 1000 * clamp_min(increase(poolproof_packets_total[2m]), 20000)
        labels: { severity: critical, rule: watch.retransmits }
        annotations: { summary: A port is sending many packets again }
      - alert: PoolproofCongestion
        expr: 100 * rate(poolproof_congestion_total[2m]) > 200 * scalar(poolproof_baseline{signal="congestion"})
        for: 5m
        labels: { severity: warning, rule: watch.congestion }
        annotations: { summary: A port is far more congested than usual }
      - alert: PoolproofSlowReads
        expr: 100 * poolproof_read_p99_seconds > 200 * scalar(poolproof_baseline{signal="read_p99"})
        for: 10m
        labels: { severity: critical, rule: watch.storage-latency }
        annotations: { summary: The P99 of reads is far above its baseline }
      - alert: PoolproofForeignPath
        expr: increase(poolproof_traffic_bytes_total{flow="foreign"}[5m]) > 0
        labels: { severity: critical, rule: watch.foreign-path }
        annotations: { summary: Workload traffic took a fabric that is not isolated }
      - alert: PoolproofManagementTraffic
        expr: increase(poolproof_traffic_bytes_total{flow!="foreign"}[5m]) > 0 unless on (flow) poolproof_expected_flow unless on () poolproof_maintenance == 1
        labels: { severity: critical, rule: watch.management-traffic }
        annotations: { summary: An unlisted management flow ran outside maintenance }
      - alert: PoolproofUnwatched
        expr: >-
          time() - poolproof_watched_at_seconds > 60 * 30
          or absent(poolproof_probe_bytes_per_second) or absent(poolproof_read_p99_seconds)
          or absent(poolproof_packets_total) or absent(poolproof_traffic_bytes_total)
          or absent(poolproof_baseline{signal="probe"}) or absent(poolproof_baseline{signal="read_p99"})
          or absent(poolproof_baseline{signal="congestion"})
        for: 5m
        labels: { severity: critical }
        annotations: { summary: A signal or a baseline is missing }
