# For `promtool test rules`. Each alert fires for the pipeline named "ill" or "locked", and none for "well", which has a standby.
rule_files: [../../sidecar/deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cdcproto", instance="a"}', values: 1+0x40}
      - {series: 'up{job="cdcproto", instance="gone"}', values: 0+0x40}
      - {series: 'cdcproto_phase{pipeline="well", instance="a", phase="streaming"}', values: 1+0x40}
      - {series: 'cdcproto_phase{pipeline="well", instance="b", phase="streaming"}', values: 0+0x40}
      - {series: 'cdcproto_last_activity_age_seconds{pipeline="well"}', values: 1+0x40}
      - {series: 'cdcproto_last_delivery_age_seconds{pipeline="well"}', values: 0+60x40}
      - {series: 'cdcproto_queued_records{pipeline="well"}', values: 0+0x40}
      - {series: 'cdcproto_lag_seconds{pipeline="well"}', values: 0+0x35 300+0x4}
      - {series: 'cdcproto_retained_wal_bytes{pipeline="well"}', values: 1000000000+0x40}
      - {series: 'cdcproto_table_parked{pipeline="well", table="public.t"}', values: 0+0x40}
      - {series: 'cdcproto_table_stale{pipeline="well", table="public.t"}', values: 0+0x40}
      - {series: 'cdcproto_blocked_seconds{pipeline="well", instance="a"}', values: 0+0x40}
      - {series: 'cdcproto_blocked_seconds{pipeline="well", instance="b"}', values: 0+60x40}
      - {series: 'cdcproto_errors_total{pipeline="well"}', values: 0+0x36 9+0x3}
      - {series: 'cdcproto_phase{pipeline="locked", phase="streaming"}', values: 1+0x40}
      - {series: 'cdcproto_blocked_seconds{pipeline="locked"}', values: 0+60x40}
      - {series: 'cdcproto_errors_total{pipeline="ill"}', values: 0+2x40}
      - {series: 'cdcproto_phase{pipeline="ill", phase="streaming"}', values: 0+0x40}
      - {series: 'cdcproto_last_activity_age_seconds{pipeline="ill"}', values: 0+60x40}
      - {series: 'cdcproto_last_delivery_age_seconds{pipeline="ill"}', values: 0+60x40}
      - {series: 'cdcproto_queued_records{pipeline="ill"}', values: 500+0x40}
      - {series: 'cdcproto_lag_seconds{pipeline="ill"}', values: 300+0x40}
      - {series: 'cdcproto_retained_wal_bytes{pipeline="ill"}', values: 20000000000+0x40}
      - {series: 'cdcproto_table_parked{pipeline="ill", table="public.t"}', values: 1+0x40}
      - {series: 'cdcproto_table_stale{pipeline="ill", table="public.t"}', values: 1+0x40}
    promql_expr_test:
      - expr: count by (alertname, pipeline, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcprotoDown", instance="gone"}'}
          - {value: 1, labels: '{alertname="CdcprotoNotStreaming", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoStuck", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoBlocked", pipeline="locked"}'}
          - {value: 1, labels: '{alertname="CdcprotoFailing", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoNotDelivering", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoLagging", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoRetainsWal", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoTableParked", pipeline="ill"}'}
          - {value: 1, labels: '{alertname="CdcprotoTableStale", pipeline="ill"}'}

  - name: a target that has vanished is down too
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1+0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcprotoDown"}'}
