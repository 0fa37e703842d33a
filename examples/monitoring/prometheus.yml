global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml  # streameval rules --min-recall 0.8 > rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: classifier
    honor_labels: true  # a target label such as `model` must not displace streameval's own
    static_configs:
      # List every replica. Behind a load balancer, each scrape would read a different one.
      - targets: ["127.0.0.1:8000"]
