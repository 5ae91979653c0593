# One sweep on a cluster of its own, for KubeRay 1.6 or later. See docs/cluster.md.
# Replace BUCKET, the MLflow address and the image, which the Dockerfile builds.
# Start that MLflow server with --allowed-hosts mlflow:5000.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: propray
spec:
  entrypoint: >-
    propray sweep studies/ratio
    --set store=s3://BUCKET/propray
    --set tracking.uri=http://mlflow:5000
    --set data.train=s3://BUCKET/ptc/train-task-si.labels
    --set data.test=s3://BUCKET/ptc/dev-task-si.labels
    --set data.pool=s3://BUCKET/openwebtext
    --output s3://BUCKET/propray/outputs/ratio
  # A retry starts a new cluster, and the sweep resumes from the store.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "6", num-gpus: "0"}
      template:
        spec:
          # Give this account the role that reads and writes the bucket.
          serviceAccountName: propray
          containers:
            - name: ray-head
              image: propray:0.1.0
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                # Keep this in step with the worker group.
                - {name: PROPRAY_SCALES_TO, value: "[{nodes: 8, CPU: 3, GPU: 1}]"}
              resources:
                limits: {cpu: "7", memory: 28Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: propray
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: propray:0.1.0
                resources:
                  limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
