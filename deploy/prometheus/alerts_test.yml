# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a spare that takes over raises nothing
    interval: 1m
    input_series:
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="a"}', values: 1x3 stale }
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="b"}', values: 0x3 1x10 }
      - { series: 'lsnflow_last_commit_timestamp_seconds{job="j",pipeline="p",role="producer",instance="b"}', values: 0+60x14 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: a deposed producer is not stalled
    interval: 1m
    input_series:
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="a"}', values: 0x12 }
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="b"}', values: 1x12 }
      - { series: 'lsnflow_last_commit_timestamp_seconds{job="j",pipeline="p",role="producer",instance="a"}', values: 0x12 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: the producers exit, and the consumers all stand by
    interval: 1m
    input_series:
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="a"}', values: 1x3 stale }
      - { series: 'lsnflow_active{job="j",pipeline="p",role="consumer",instance="b"}', values: 0x12 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LsnflowWorkersGone"}', value: 1 }
          - { labels: '{alertname="LsnflowNoActiveWorker"}', value: 1 }

  - name: a producer is stuck
    interval: 1m
    input_series:
      - { series: 'lsnflow_active{job="j",pipeline="p",role="producer",instance="a"}', values: 1x12 }
      - { series: 'lsnflow_ready{job="j",pipeline="p",role="producer",instance="a"}', values: 0x12 }
      - { series: 'lsnflow_last_commit_timestamp_seconds{job="j",pipeline="p",role="producer",instance="a"}', values: 0x12 }
      - { series: 'lsnflow_producer_lag_seconds{job="j",pipeline="p",role="producer",instance="a"}', values: 0+60x12 }
      - { series: 'lsnflow_retention_seconds{job="j",pipeline="p",role="producer",instance="a"}', values: 1200x12 }
      - { series: 'lsnflow_retention_headroom_seconds{job="j",pipeline="p",role="producer",instance="a"}', values: 1200-60x12 }
      - { series: 'lsnflow_consumer_lag_seconds{job="j",pipeline="p",role="consumer",instance="b"}', values: 0+60x12 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LsnflowWorkerFailing"}', value: 1 }
          - { labels: '{alertname="LsnflowProducerStalled"}', value: 1 }
          - { labels: '{alertname="LsnflowProducerLag"}', value: 1 }
          - { labels: '{alertname="LsnflowRetentionRunningOut"}', value: 1 }
          - { labels: '{alertname="LsnflowConsumerLag"}', value: 1 }

  - name: capture stops, and a row is parked
    interval: 1m
    input_series:
      - { series: 'lsnflow_capture_running{job="j",pipeline="p",role="producer",instance="a"}', values: 1 0x11 }
      - { series: 'lsnflow_parked_rows{job="j",pipeline="p",role="consumer",instance="b"}', values: 0 1x11 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LsnflowCaptureStopped"}', value: 1 }
          - { labels: '{alertname="LsnflowRowsParked"}', value: 1 }

  - name: one polled table is held back and nearly too large, and another is only slow to be due
    interval: 1m
    input_series:
      - { series: 'lsnflow_last_poll_timestamp_seconds{pipeline="p",table="held"}', values: 0x30 }
      - { series: 'lsnflow_poll_interval_seconds{pipeline="p",table="held"}', values: 1x30 }
      - { series: 'lsnflow_last_comparison_timestamp_seconds{pipeline="p",table="held"}', values: 0x30 }
      - { series: 'lsnflow_comparison_interval_seconds{pipeline="p",table="held"}', values: 60x30 }
      - { series: 'lsnflow_hashed_rows{pipeline="p",table="held"}', values: 90x30 }
      - { series: 'lsnflow_hashed_rows_limit{pipeline="p",table="held"}', values: 100x30 }
      - { series: 'lsnflow_last_poll_timestamp_seconds{pipeline="p",table="slow"}', values: 0x30 }
      - { series: 'lsnflow_poll_interval_seconds{pipeline="p",table="slow"}', values: 3600x30 }
      - { series: 'lsnflow_last_comparison_timestamp_seconds{pipeline="p",table="slow"}', values: 0x30 }
      - { series: 'lsnflow_comparison_interval_seconds{pipeline="p",table="slow"}', values: 3600x30 }
      - { series: 'lsnflow_hashed_rows{pipeline="p",table="slow"}', values: 70x30 }
      - { series: 'lsnflow_hashed_rows_limit{pipeline="p",table="slow"}', values: 100x30 }
    promql_expr_test:
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="LsnflowPollsStale",table="held"}', value: 1 }
          - { labels: '{alertname="LsnflowComparisonsStale",table="held"}', value: 1 }
          - { labels: '{alertname="LsnflowHashLimitNear",table="held"}', value: 1 }

  - name: one table is held, and another pipeline lags as a whole
    interval: 1m
    input_series:
      - { series: 'lsnflow_consumer_lag_seconds{job="j",pipeline="p",role="consumer",instance="a"}', values: 5x12 }
      - { series: 'lsnflow_table_lag_seconds{job="j",pipeline="p",role="consumer",instance="a",schema="dbo",table="held"}', values: 0+60x12 }
      - { series: 'lsnflow_table_lag_seconds{job="j",pipeline="p",role="consumer",instance="a",schema="dbo",table="free"}', values: 5x12 }
      - { series: 'lsnflow_consumer_lag_seconds{job="j",pipeline="q",role="consumer",instance="b"}', values: 0+60x12 }
      - { series: 'lsnflow_table_lag_seconds{job="j",pipeline="q",role="consumer",instance="b",schema="dbo",table="any"}', values: 0+60x12 }
    promql_expr_test:
      - expr: count by (alertname, pipeline, table) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="LsnflowTableLag",pipeline="p",table="held"}', value: 1 }
          - { labels: '{alertname="LsnflowConsumerLag",pipeline="q"}', value: 1 }
