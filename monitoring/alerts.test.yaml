# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - name: a healthy installation raises nothing
    interval: 1m
    input_series:
      - {series: 'labyard_leader{pod="a"}', values: 1+0x40}
      - {series: 'labyard_leader{pod="b"}', values: 0+0x40}
      - {series: 'labyard_failures_total{reason="CrashLoop"}', values: 1+0x40}
      - {series: 'labyard_checks_total{result="NotYet"}', values: 0+9x40}
      - {series: 'labyard_spares{state="wanted"}', values: 0+0x40}
      - {series: 'labyard_spares{state="ready"}', values: 0+0x40}
      - {series: 'labyard_reconciles_total{controller="sessions",outcome="stale"}', values: 0+60x40}
      - {series: 'labyard_webhook_deliveries_total{webhook="lms",outcome="error"}', values: 0+1x40}
      - {series: 'labyard_webhook_deliveries_total{webhook="lms",outcome="ok"}', values: 0+9x40}
      - {series: 'labyard_gateway_refusals_total{limit="link_rate"}', values: 0+0x25 9000+0x15}
      - {series: 'labyard_gateway_refusals_total{limit="checks"}', values: 0+20x40}
      - {series: 'labyard_lti_score_attempts_total{outcome="Rejected"}', values: 0+0x5 3+0x35}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}
  - name: a bad day raises everything
    interval: 1m
    input_series:
      - {series: 'labyard_leader{pod="a"}', values: 0+0x40}
      - {series: 'labyard_failures_total{reason="CrashLoop"}', values: _x35 30+0x5}
      - {series: 'labyard_checks_total{result="CouldNotCheck"}', values: 0+9x40}
      - {series: 'labyard_spares{state="wanted"}', values: 5+0x40}
      - {series: 'labyard_spares{state="ready"}', values: 0+0x40}
      - {series: 'labyard_reconciles_total{controller="sessions",outcome="error"}', values: 0+60x40}
      - {series: 'labyard_queue_depth{controller="sessions"}', values: 500+0x40}
      - {series: 'labyard_webhook_deliveries_total{webhook="lms",outcome="error"}', values: 0+1x40}
      - {series: 'labyard_gateway_refusals_total{limit="link_rate"}', values: 0+600x40}
      - {series: 'labyard_lti_score_attempts_total{outcome="Unreachable"}', values: 0+1x40}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 9}]
