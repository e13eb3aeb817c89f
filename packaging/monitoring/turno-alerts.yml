# Prometheus's alert rules for turno. Copy this file, and adjust the thresholds to your lab.
groups:
  - name: turno
    rules:
      # A standby head has no metrics, so this fires only if no head leads.
      - alert: TurnoHeadDown
        expr: absent(turno_head)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No turno head answers
          description: Run `turno doctor` on the head. If it is well, check that the scraper's token has not expired.

      - alert: TurnoNodeDown
        expr: turno_node_state{state="DOWN"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is down
          description: Run `sinfo -R` for the reason, and `turno doctor` on the node.

      - alert: TurnoNodeDrainedForLong
        expr: turno_node_state{state="DRAINED"} == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: Node {{ $labels.node }} has been drained for a day
          description: Run `sinfo -R` for the reason. Resume the node once it is repaired.

      - alert: TurnoGpuOutOfService
        expr: turno_gpu_out == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.node }} is out of service
          description: Run `scontrol show node {{ $labels.node }}` for the fault.

      - alert: TurnoGpuHeldButIdle
        expr: turno_gpu_held > 0 and max_over_time(turno_gpu_busy_ratio[10m]) < 0.05
        for: 2h
        labels: {severity: info}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.node }} has been held but idle for two hours
          description: Run `squeue -w {{ $labels.node }}` to find the job.

      - alert: TurnoJobWaitsTooLong
        expr: turno_queue_longest_wait_seconds > 2 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over two days in {{ $labels.partition }}
          description: Find it with `squeue -t PD -p {{ $labels.partition }}`, and run `turno why` on it.

      - alert: TurnoDeliveryFailing
        expr: turno_outbox_letters{state="retrying"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Deliveries to {{ $labels.channel }} have been failing for an hour
          description: Run `turno doctor` on the head for the error.

      - alert: TurnoDeliveryGivenUp
        expr: turno_outbox_letters{state="given_up"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: turno has given up on deliveries to {{ $labels.channel }}
          description: Retry or drop them on the portal's page of failed mail.

      - alert: TurnoTicketsOverdue
        expr: turno_tickets_overdue > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Tickets are overdue at the help desk
          description: Answer them in the portal's inbox.
