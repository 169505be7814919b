# promtool test rules alerts.test.yaml
rule_files: [baselines.yaml, alerts.yaml]
group_eval_order: [poolproof-baselines, poolproof]
tests:
  - name: a probe just below 85% fires after five minutes, and one at 85% never
    interval: 1m
    input_series:
      - { series: 'poolproof_probe_bytes_per_second{instance="a"}', values: '305e9x10' }
      - { series: 'poolproof_probe_bytes_per_second{instance="b"}', values: '306e9x10' }
    alert_rule_test:
      - eval_time: 4m
        alertname: PoolproofSlowProbe
        exp_alerts: []
      - eval_time: 6m
        alertname: PoolproofSlowProbe
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, rule: watch.bandwidth }
            exp_annotations: { summary: The probe is far below its baseline }
  - name: more than 0.1% of packets
    interval: 1m
    input_series:
      - { series: 'poolproof_packets_total{port="a"}', values: '0+1000000x10' }
      - { series: 'poolproof_retransmits_total{port="a"}', values: '0+1010x10' }
      - { series: 'poolproof_packets_total{port="b"}', values: '0+1000000x10' }
      - { series: 'poolproof_retransmits_total{port="b"}', values: '0+990x10' }
      - { series: 'poolproof_packets_total{port="idle"}', values: '0+5x10' }
      - { series: 'poolproof_retransmits_total{port="idle"}', values: '0+1x10' }
    alert_rule_test:
      - eval_time: 5m
        alertname: PoolproofRetransmits
        exp_alerts:
          - exp_labels: { port: a, severity: critical, rule: watch.retransmits }
            exp_annotations: { summary: A port is sending many packets again }
  - name: congestion above twice its baseline
    interval: 1m
    input_series:
      - { series: 'poolproof_congestion_total{port="a"}', values: '0+24600x10' }
      - { series: 'poolproof_congestion_total{port="b"}', values: '0+23400x10' }
    alert_rule_test:
      - eval_time: 9m
        alertname: PoolproofCongestion
        exp_alerts:
          - exp_labels: { port: a, severity: warning, rule: watch.congestion }
            exp_annotations: { summary: A port is far more congested than usual }
  - name: slow reads fire after ten minutes
    interval: 1m
    input_series:
      - { series: 'poolproof_read_p99_seconds{instance="a"}', values: '0.0021x15' }
      - { series: 'poolproof_read_p99_seconds{instance="b"}', values: '0.0019x15' }
    alert_rule_test:
      - eval_time: 9m
        alertname: PoolproofSlowReads
        exp_alerts: []
      - eval_time: 11m
        alertname: PoolproofSlowReads
        exp_alerts:
          - exp_labels: { instance: a, severity: critical, rule: watch.storage-latency }
            exp_annotations: { summary: The P99 of reads is far above its baseline }
  - name: one byte on a foreign path
    interval: 1m
    input_series:
      - { series: 'poolproof_traffic_bytes_total{flow="foreign"}', values: '0x5 1x5' }
    alert_rule_test:
      - eval_time: 4m
        alertname: PoolproofForeignPath
        exp_alerts: []
      - eval_time: 7m
        alertname: PoolproofForeignPath
        exp_alerts:
          - exp_labels: { flow: foreign, severity: critical, rule: watch.foreign-path }
            exp_annotations: { summary: Workload traffic took a fabric that is not isolated }
  - name: only the flow that is not expected
    interval: 1m
    input_series:
      - { series: 'poolproof_traffic_bytes_total{flow="ssh"}', values: '0+100x10' }
      - { series: 'poolproof_traffic_bytes_total{flow="ntp"}', values: '0+100x10' }
    alert_rule_test:
      - eval_time: 5m
        alertname: PoolproofManagementTraffic
        exp_alerts:
          - exp_labels: { flow: ssh, severity: critical, rule: watch.management-traffic }
            exp_annotations: { summary: An unlisted management flow ran outside maintenance }
  - name: silence is not health
    interval: 1m
    input_series:
      - { series: 'poolproof_probe_bytes_per_second', values: '360e9x10' }
    alert_rule_test:
      - eval_time: 6m
        alertname: PoolproofUnwatched
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: A signal or a baseline is missing }
