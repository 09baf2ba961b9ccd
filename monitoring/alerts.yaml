# Prometheus rules for Labyard. They are also the `spec` of a PrometheusRule.
groups:
  - name: labyard
    rules:
      - alert: LabyardHasNoLeader
        expr: absent(labyard_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is reconciling, so no session starts or ends. Run `labyard doctor`.
      - alert: LabyardSessionsAreFailing
        # A counter appears with its first failure, which increase() alone would miss.
        expr: >-
          sum by (reason) ((labyard_failures_total unless labyard_failures_total offset 15m)
          or increase(labyard_failures_total[15m])) >= 3
        labels: {severity: critical}
        annotations:
          summary: Sessions are failing with {{ $labels.reason }}. Run `labyard status` on one.
      - alert: LabyardGradersAreBroken
        expr: >-
          sum(rate(labyard_checks_total{result="CouldNotCheck"}[10m])) / sum(rate(labyard_checks_total[10m])) > 0.1
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of checks give no verdict. `labyard check --dry-run` shows a grader's output.
      - alert: LabyardPoolsAreEmpty
        expr: sum(labyard_spares{state="ready"}) == 0 and sum(labyard_spares{state="wanted"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: No spare is ready, so every start is cold. `kubectl get labpools -A` says why.
      - alert: LabyardReconcilesAreFailing
        expr: sum by (controller) (rate(labyard_reconciles_total{outcome="error"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller's API calls keep failing. Read the operator's log.
      - alert: LabyardIsFallingBehind
        expr: max(labyard_queue_depth{controller="sessions"}) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sessions are queueing for the operator. Check the API server's latency.
      - alert: LabyardWebhookIsFailing
        expr: >-
          sum by (webhook) (rate(labyard_webhook_deliveries_total{outcome="error"}[15m])) > 0
          unless sum by (webhook) (rate(labyard_webhook_deliveries_total{outcome="ok"}[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook {{ $labels.webhook }} takes no messages. They are kept for three days.
      - alert: LabyardScoresAreNotDelivered
        expr: sum(rate(labyard_lti_score_attempts_total{outcome!="Delivered"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Scores have been failing to reach a learning platform for half an hour. They are kept. Read the operator's log.
      - alert: LabyardGatewayIsRefusing
        # One burst is a limit doing its job, and leaves this window long before the alert fires.
        expr: sum by (limit) (rate(labyard_gateway_refusals_total[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The gateway keeps refusing requests at its limit {{ $labels.limit }}. Revoke the link or mend the caller.
