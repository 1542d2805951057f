# An autoscaling Ray cluster on AWS: `ray up cluster.yaml`. See docs/clusters.md.
# Replace everything that says REPLACE first.
cluster_name: rnfl
max_workers: 24
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true # Reach the nodes through your VPN or a bastion.
  cache_stopped_nodes: false # A stopped node would keep its disk.

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/REPLACE.pem

docker:
  image: REPLACE.dkr.ecr.us-west-2.amazonaws.com/rnfl-ray:0.3.0
  container_name: rnfl
  run_options:
    - --volume /mnt/rnfl:/mnt/rnfl
    - --env RNFL_HOME=/mnt/rnfl
    - --env NVIDIA_VISIBLE_DEVICES=all # Or the container of a GPU node sees no GPU.

# These run outside the container. Training needs one RNFL_HOME for all nodes, which user 1000 can
# write to. For scoring alone, drop the mount and the first two run options.
initialization_commands:
  - >-
    aws ecr get-login-password --region us-west-2 |
    docker login --username AWS --password-stdin REPLACE.dkr.ecr.us-west-2.amazonaws.com
  - >-
    mountpoint -q /mnt/rnfl ||
    (sudo mkdir -p /mnt/rnfl && sudo mount -t nfs4 fs-REPLACE.efs.us-west-2.amazonaws.com:/ /mnt/rnfl)

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It runs the drivers, and must not be lost to a worker's memory.
    node_config: &node
      InstanceType: m6i.xlarge
      ImageId: ami-REPLACE # Ubuntu with Docker, the NVIDIA container toolkit, the AWS CLI and NFS.
      KeyName: REPLACE
      IamInstanceProfile: {Name: REPLACE-head} # May start and end workers, and use the buckets.
      # Without a group of yours, Ray would make one that opens SSH to the world. Yours should admit
      # its own members, and SSH from your network.
      NetworkInterfaces:
        - DeviceIndex: 0
          SubnetId: subnet-REPLACE
          Groups: [sg-REPLACE]
          AssociatePublicIpAddress: false
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 20
    resources: {CPU: 16}
    node_config:
      <<: *node
      InstanceType: m6i.4xlarge
      IamInstanceProfile: {Name: REPLACE-worker} # May use the buckets and pull the image.
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6.2xlarge
      IamInstanceProfile: {Name: REPLACE-worker}

# The image has everything. Ray's defaults would install a nightly build of Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# The dashboard and the job API are reached through SSH only: `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
