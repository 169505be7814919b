# Alerts on the gate itself.
groups:
  - name: poolproof-gate
    rules:
      - alert: PoolproofSiteBroken
        expr: poolproof_site_broken == 1
        labels: {severity: critical}
        annotations:
          summary: The site's last change does not load. Within five minutes, sensitive work is denied.
      - alert: PoolproofNotReady
        expr: poolproof_ready == 0 or absent(poolproof_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A gate does not answer, so work waits for governed nodes.
      - alert: PoolproofBlind
        expr: poolproof_cluster_current == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The gate cannot follow the cluster, so it admits no tenant's pod to a pool.
      - alert: PoolproofStoreFailing
        expr: increase(poolproof_store_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The gate cannot store evidence, so nodes will close as theirs expires.
      - alert: PoolproofStoreDamaged
        expr: poolproof_store_damage_total > 0
        labels: {severity: warning}
        annotations:
          summary: Some stored evidence does not match its checksum. The gate's log says where.
      - alert: PoolproofReplicasDiffer
        expr: max by (job, pool) (poolproof_eligible_nodes) != min by (job, pool) (poolproof_eligible_nodes)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The replicas open different nodes, so one of them has missed some evidence.
      - alert: PoolproofLogLost
        expr: increase(poolproof_log_lost_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some decisions were not logged.
      - alert: PoolproofDatabaseLost
        expr: poolproof_database_current == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A gate cannot follow the database, so nodes will close as their evidence expires.
      - alert: PoolproofIncident
        expr: max by (job, pool, cause) (poolproof_incidents) > 0
        labels: {severity: critical}
        annotations:
          summary: Sensitive work runs on a node that has lost its posture. /v1/incidents says which.
      - alert: PoolproofEvictionsWithheld
        expr: max by (job, pool) (poolproof_withheld_evictions) > 0
        labels: {severity: critical}
        annotations:
          summary: So much of a pool is in the same trouble that the breaker keeps its work running.
      - alert: PoolproofExpiresSoon
        expr: max by (job, pool, what) (poolproof_expires_soon) == 1
        labels: {severity: warning}
        annotations:
          summary: A statement, waiver or certificate will soon end and close the pool. `poolproof check` says what to renew.
      - alert: PoolproofCertificateExpiresSoon
        expr: poolproof_tls_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The gate's TLS certificate ends within 14 days. Agents and the API server will then refuse it.
