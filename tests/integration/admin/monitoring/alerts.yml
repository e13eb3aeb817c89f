# For `promtool test rules`: each alert stays quiet on a healthy cluster, and fires once its fault has lasted.
rule_files: [../../../../packaging/monitoring/turno-alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with a short drain
    interval: 1m
    input_series:
      - {series: turno_head, values: 1x1500}
      - {series: 'turno_node_state{node="n1", state="MIXED"}', values: 1x1500}
      - {series: 'turno_node_state{node="n2", state="DRAINED"}', values: _x1400 1x100}
      - {series: 'turno_gpu_out{node="n1", gpu="0"}', values: 0x1500}
      - {series: 'turno_gpu_held{node="n1", gpu="0"}', values: 1x1500}
      - {series: 'turno_gpu_busy_ratio{node="n1", gpu="0"}', values: 0.8x1500}
      - {series: 'turno_gpu_held{node="n1", gpu="1"}', values: 0x1500}
      - {series: 'turno_gpu_busy_ratio{node="n1", gpu="1"}', values: 0x1500}
      - {series: 'turno_queue_longest_wait_seconds{partition="main"}', values: 0+60x1500}
      - {series: 'turno_outbox_letters{channel="mail", state="untried"}', values: 3x1500}
      - {series: 'turno_outbox_letters{channel="mail", state="retrying"}', values: 0x1500}
      - {series: 'turno_outbox_letters{channel="mail", state="given_up"}', values: 0x1500}
      - {series: turno_tickets_overdue, values: 0x1500}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 25h, exp_samples: []}

  - name: every fault at once
    interval: 1m
    input_series:
      - {series: 'turno_node_state{node="n1", state="DOWN"}', values: 1x1500}
      - {series: 'turno_node_state{node="n2", state="DRAINED"}', values: 1x1500}
      - {series: 'turno_gpu_out{node="n1", gpu="0"}', values: 1x1500}
      - {series: 'turno_gpu_held{node="n1", gpu="1"}', values: 1x1500}
      - {series: 'turno_gpu_busy_ratio{node="n1", gpu="1"}', values: 0x1500}
      - {series: 'turno_queue_longest_wait_seconds{partition="main"}', values: 172000+60x1500}
      - {series: 'turno_outbox_letters{channel="mail", state="retrying"}', values: 1x1500}
      - {series: 'turno_outbox_letters{channel="mail", state="given_up"}', values: 1x1500}
      - {series: turno_tickets_overdue, values: 2x1500}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="TurnoHeadDown"}', value: 1}
          - {labels: '{alertname="TurnoNodeDown"}', value: 1}
          - {labels: '{alertname="TurnoNodeDrainedForLong"}', value: 1}
          - {labels: '{alertname="TurnoGpuOutOfService"}', value: 1}
          - {labels: '{alertname="TurnoGpuHeldButIdle"}', value: 1}
          - {labels: '{alertname="TurnoJobWaitsTooLong"}', value: 1}
          - {labels: '{alertname="TurnoDeliveryFailing"}', value: 1}
          - {labels: '{alertname="TurnoDeliveryGivenUp"}', value: 1}
          - {labels: '{alertname="TurnoTicketsOverdue"}', value: 1}
    alert_rule_test:
      - alertname: TurnoNodeDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: n1, state: DOWN, severity: warning}
            exp_annotations:
              summary: Node n1 is down
              description: Run `sinfo -R` for the reason, and `turno doctor` on the node.
