# Alert rules for the gauges of /metrics. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: batchjobs
    rules:
      - alert: BatchMetricsAbsent
        expr: absent(batchjobs_servers_alive)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The web process or the database does not answer."}
      - alert: NoBatchServer
        expr: batchjobs_servers_alive == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No batch server is alive."}
      - alert: BatchWorkWaits
        expr: batchjobs_oldest_waiting_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Work has been due for over half an hour."}
      - alert: BatchOutboxStuck
        expr: batchjobs_outbox_oldest_seconds > 600
        labels: {severity: warning}
        annotations: {summary: "Messages by {{ $labels.channel }} do not get through."}
      - alert: BatchJobFailed
        expr: batchjobs_job_open_failures > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.name }} has a failed run that needs someone."}
      - alert: BatchJobRunsLong
        expr: batchjobs_job_run_age_seconds > 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.name }} has been running for over a day."}
      - alert: BatchDeadlineAtRisk
        expr: batchjobs_job_deadline_at_risk == 1 unless batchjobs_job_deadline_missed == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.name }} is not expected to meet its deadline."}
      - alert: BatchDeadlineMissed
        expr: batchjobs_job_deadline_missed == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.name }} has missed its deadline."}
