# Workers are grouped by job, pipeline and role, so give each destination's consumers a job of their own.
groups:
  - name: lsnflow
    rules:
      - alert: LsnflowWorkersGone
        expr: >-
          max by (job, pipeline, role) (max_over_time(lsnflow_active[6h]))
          unless max by (job, pipeline, role) (lsnflow_active)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No {{ $labels.role }} of pipeline {{ $labels.pipeline }} answers
          description: lsnflow status, or the last line of its log, has the cause. After exit code 2 or 3, a restart does not help.

      - alert: LsnflowNoActiveWorker
        expr: max by (job, pipeline, role) (lsnflow_active) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Every {{ $labels.role }} of pipeline {{ $labels.pipeline }} stands by
          description: Kafka is out of reach, or the pipeline has published nothing yet. Run lsnflow doctor.

      - alert: LsnflowWorkerFailing
        expr: lsnflow_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.role }} at {{ $labels.instance }} keeps failing
          description: It goes on by itself once the cause has passed. Its log names the server at fault.

      - alert: LsnflowCaptureStopped
        expr: min by (job, pipeline) (lsnflow_capture_running) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The capture job of pipeline {{ $labels.pipeline }} has stopped
          description: No change arrives, and the source's log grows. lsnflow doctor gives the fix.

      - alert: LsnflowProducerStalled
        expr: time() - lsnflow_last_commit_timestamp_seconds{role="producer"} > 120 and lsnflow_active == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The producer of pipeline {{ $labels.pipeline }} has stopped committing
          description: Even an idle producer commits every ten seconds. Run lsnflow status.

      - alert: LsnflowProducerLag
        expr: max by (job, pipeline) (lsnflow_producer_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Kafka is {{ $value | humanizeDuration }} behind the source in pipeline {{ $labels.pipeline }}
          description: Run lsnflow status.

      - alert: LsnflowRetentionRunningOut
        expr: lsnflow_retention_headroom_seconds < lsnflow_retention_seconds / 2
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Pipeline {{ $labels.pipeline }} has used half of the source's retention
          description: Cleanup may cause a gap in {{ $value | humanizeDuration }}. Raise the retention with sys.sp_cdc_change_job.

      - alert: LsnflowConsumerLag
        expr: max by (job, pipeline) (lsnflow_consumer_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The destination of pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} old
          description: The consumer is behind, or the producer has stopped. Run lsnflow status.

      - alert: LsnflowTableLag
        expr: >-
          max by (job, pipeline, schema, table) (lsnflow_table_lag_seconds{role="consumer"}) > 300
          unless on (job, pipeline) lsnflow_consumer_lag_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Table {{ $labels.schema }}.{{ $labels.table }} in pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind at the destination
          description: The other tables go on. It is catching up, or waits for a table that a constraint ties it to. Run lsnflow status.

      - alert: LsnflowRowsParked
        expr: max by (job, pipeline, role) (lsnflow_parked_rows) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.role }} of pipeline {{ $labels.pipeline }} has set {{ $value }} rows aside
          description: lsnflow parked lists them, with the reasons.

      - alert: LsnflowPollsStale
        expr: time() - lsnflow_last_poll_timestamp_seconds - lsnflow_poll_interval_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The poll of {{ $labels.schema }}.{{ $labels.table }} in pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} overdue
          description: A lock or an open transaction may hold it back. Run lsnflow doctor, and read the producer's log.

      - alert: LsnflowComparisonsStale
        expr: time() - lsnflow_last_comparison_timestamp_seconds > 2 * lsnflow_comparison_interval_seconds + 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The last comparison of {{ $labels.schema }}.{{ $labels.table }} in pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} old
          description: It is held back, or takes longer than its interval. Run lsnflow status, and check LSNFLOW_LOAD_ROWS_PER_SECOND.

      - alert: LsnflowHashLimitNear
        expr: lsnflow_hashed_rows / lsnflow_hashed_rows_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Table {{ $labels.schema }}.{{ $labels.table }} in pipeline {{ $labels.pipeline }} has {{ $value | humanizePercentage }} of its max_rows
          description: The producer stops above it. Raise max_rows in the table file, and give the producer 48 bytes for each row.
