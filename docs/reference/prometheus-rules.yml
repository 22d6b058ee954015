# Alerting rules for Prometheus. They expect the scrape job to be named cssvm.
groups:
  - name: cssvm-models
    rules:
      - alert: CssvmModelAlert
        expr: max by (kind) (cssvm_alerts) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A model has an alert of the kind {{ $labels.kind }}. Its monitoring page says why.
      - alert: CssvmAlertsAreStale
        expr: min(cssvm_alerts_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The models' alerts are no longer being worked out. See the log.
  - name: cssvm-service
    rules:
      - alert: CssvmDown
        expr: up{job="cssvm"} == 0 or absent(up{job="cssvm"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer.
      - alert: CssvmDatabaseDown
        expr: cssvm_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service cannot reach its database, so it makes no decision.
      - alert: CssvmDecisionsFail
        expr: >
          sum(rate(cssvm_requests_total{route=~"/predict|/v2/.+/infer", status=~"5.."}[5m]))
          / sum(rate(cssvm_requests_total{route=~"/predict|/v2/.+/infer"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 1% of the requests for decisions fail.
      - alert: CssvmDecisionsAreSlow
        expr: >
          histogram_quantile(0.95, sum by (le) (
            rate(cssvm_request_duration_seconds_bucket{route=~"/predict|/v2/.+/infer"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the requests for decisions take over a second.
      - alert: CssvmDecisionsAreNotSealed
        expr: cssvm_unsealed_decisions > 0 and resets(cssvm_unsealed_decisions[15m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Decisions are not being added to the audit log.
      - alert: CssvmJobsWait
        expr: max(cssvm_jobs{status="queued"}) > 0 and max(cssvm_jobs{status="running"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs are queued, but no worker takes them.
      - alert: CssvmEventsWait
        expr: max(cssvm_events_age_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Events do not reach the webhook. Run cssvm events status to see why.
