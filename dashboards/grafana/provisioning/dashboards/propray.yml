apiVersion: 1
providers:
  - name: propray
    type: file
    options:
      path: $GF_PATHS_PROVISIONING/../dashboards
