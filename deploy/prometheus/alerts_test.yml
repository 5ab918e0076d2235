# Run it with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: batchjobs_servers_alive, values: "1x4 0x10"}
      - {series: 'batchjobs_job_deadline_at_risk{name="report"}', values: "1x14"}
      - {series: 'batchjobs_job_deadline_missed{name="report"}', values: "0x9 1x4"}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{alertname="BatchDeadlineAtRisk"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="NoBatchServer"}', value: 1}
          - {labels: '{alertname="BatchDeadlineMissed"}', value: 1}
