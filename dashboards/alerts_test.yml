# promtool test rules dashboards/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'ray_propray_shards_left{run="stuck", stage="Tagging"}', values: 90-1x10 80x50}
      - {series: 'ray_propray_tasks_left{run="waiting", stage="Tasks"}', values: 0x10 1x50}
      - {series: 'ray_propray_shards_left{run="moving", stage="[a] Silver 1"}', values: 80x60}
      - {series: 'ray_propray_steps_left{run="moving", stage="[b] Teacher"}', values: 900-10x60}
      - {series: 'ray_propray_shards_left{run="done", stage="Tagging"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 35m, alertname: ProprayStalled, exp_alerts: []}
      - eval_time: 45m
        alertname: ProprayStalled
        exp_alerts:
          - exp_labels: {run: stuck, severity: page}
            exp_annotations:
              summary: stuck has finished no shard, step or task in 30 minutes.
              description: &advice Its log says what it waits for, and `ray status` whether nodes are coming.
          - exp_labels: {run: waiting, severity: page}
            exp_annotations:
              summary: waiting has finished no shard, step or task in 30 minutes.
              description: *advice
  - interval: 1m
    input_series:
      - {series: 'ray_propray_rows_read{run="dirty", stage="Pool"}', values: 10000x5}
      - {series: 'ray_propray_rows_rejected{run="dirty", stage="Pool"}', values: 200x5}
      - {series: 'ray_propray_rows_read{run="clean", stage="Input"}', values: 10000x5}
      - {series: 'ray_propray_rows_rejected{run="clean", stage="Input"}', values: 3x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: ProprayRejectedRows
        exp_alerts:
          - exp_labels: {run: dirty, severity: warning}
            exp_annotations:
              summary: dirty set aside 2% of its input rows.
              description: The folder of rejected rows, which its log names, gives each file, line and reason.
