route:
  receiver: ticket
  group_by: [alertname, job, model]  # one notice however many slices or windows fire
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: pager

# Put your own integrations in place of these webhooks.
receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
        send_resolved: true
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
        send_resolved: true

inhibit_rules:
  # One outage is one page: the floor and the other alarms would tell of the same drop again.
  - source_matchers: ['alertname="StreamevalRecallDrop"']
    target_matchers:
      - 'alertname=~"StreamevalRecallLow|StreamevalPrecisionDrop|StreamevalPositiveRateDrop"'
    equal: [job, model]
  # No label can be seen without the monitor or its store.
  - source_matchers: ['alertname=~"StreamevalMonitorVanished|StreamevalStoreDown"']
    target_matchers: ['alertname="StreamevalLabelsStopped"']
    equal: [job, model]
