# A CPU head and up to eight spot GPU workers on AWS, for `ray up cluster.yaml` from this folder.
# docs/cluster.md says what to set up first. `ray up` gives the cluster this machine's Ray token.
cluster_name: propray
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: propray
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=us-east-1
    - --env RAY_USAGE_STATS_ENABLED=0

head_node_type: head
available_node_types:
  # Runs the driver and prepares the pool. It is on demand, because a job ends with its head.
  head:
    resources: {CPU: 6}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: propray-head}
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: propray-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

file_mounts:
  ~/propray/propray: propray
  ~/propray/jobs: jobs
  ~/propray/dashboards: dashboards
  ~/propray/README.md: README.md
  ~/propray/constraints.txt: constraints.txt
  ~/propray/pyproject.toml: pyproject.toml

setup_commands:
  - pip install --constraint ~/propray/constraints.txt ~/propray
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
