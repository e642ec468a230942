# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: cdcproto
    rules:
      - alert: CdcprotoDown
        expr: up{job="cdcproto"} == 0 or absent(up{job="cdcproto"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "cdcproto {{ $labels.instance }} does not answer. Its log ends with the reason."

      - alert: CdcprotoNotStreaming
        expr: max by (pipeline) (cdcproto_phase{phase="streaming"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.pipeline }} is streaming. /status has the last error."

      - alert: CdcprotoStuck
        expr: max by (pipeline) (cdcproto_last_activity_age_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} neither works nor waits for a service. Restart it."

      - alert: CdcprotoBlocked
        expr: max by (pipeline) (cdcproto_blocked_seconds and ignoring (phase) cdcproto_phase{phase="streaming"} == 1) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The stream of {{ $labels.pipeline }} waits for one step. Look for a lock in pg_stat_activity."

      - alert: CdcprotoFailing
        expr: max by (pipeline) (increase(cdcproto_errors_total[5m])) > 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} fails again and again. /status has the last error."

      - alert: CdcprotoNotDelivering
        expr: max by (pipeline) (cdcproto_queued_records > 0 and cdcproto_last_delivery_age_seconds > 120)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Kafka does not acknowledge the records of {{ $labels.pipeline }}."

      - alert: CdcprotoLagging
        expr: max by (pipeline) (cdcproto_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind its source."

      - alert: CdcprotoRetainsWal
        expr: max by (pipeline) (cdcproto_retained_wal_bytes) > 10 * 1024 ^ 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} keeps {{ $value | humanize1024 }}B of WAL."

      - alert: CdcprotoTableParked
        expr: max by (pipeline, table) (cdcproto_table_parked) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} is not being published. `cdcproto status` gives the cause."

      - alert: CdcprotoTableStale
        expr: max by (pipeline, table) (cdcproto_table_stale) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} may differ from its topic until `cdcproto resync` is run."
