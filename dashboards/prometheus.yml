# For the head node. `auth_token`, beside this file, holds the cluster's token or links to it.
global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: auth_token
    file_sd_configs:
      - files: [/tmp/ray/prom_metrics_service_discovery.json]
