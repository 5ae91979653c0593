groups:
  - name: propray
    rules:
      # By run and not by stage: a stage may well wait while another of its run has the workers.
      - alert: ProprayStalled
        expr: |
          sum by (run) (ray_propray_shards_left or ray_propray_steps_left or ray_propray_tasks_left) > 0
          unless sum by (run) (
            changes(ray_propray_shards_left[5m]) or changes(ray_propray_steps_left[5m])
            or changes(ray_propray_tasks_left[5m])
          ) > 0
        for: 25m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.run }} has finished no shard, step or task in 30 minutes."
          description: "Its log says what it waits for, and `ray status` whether nodes are coming."
      - alert: ProprayRejectedRows
        expr: sum by (run) (ray_propray_rows_rejected) / sum by (run) (ray_propray_rows_read) > 0.001
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} set aside {{ $value | humanizePercentage }} of its input rows."
          description: "The folder of rejected rows, which its log names, gives each file, line and reason."
