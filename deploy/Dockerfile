# One image for every node and every command, on CPU or GPU. Build it from the repository's root:
#
#   docker build -f deploy/Dockerfile -t rnfl-ray:0.3.0 .
FROM python:3.11-slim

# KubeRay's probes call wget, and Ray's cluster launcher needs rsync and ssh.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /source/
COPY rnfl_ray /source/rnfl_ray
# Ray's autoscaler talks to AWS through boto3. To score on CPUs alone, leave out `train`.
RUN pip install --no-cache-dir "/source[train,s3,gcs,azure]" boto3 && rm -rf /source

# `ray start` runs before rnfl_ray does, so the switches of engine/privacy.py and the tuning of
# engine/tuning.py are needed here too.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_DATA_USAGE_DISABLED=1 \
    RAY_USAGE_STATS_REPORT_URL=disabled: \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    ORT_DISABLE_TELEMETRY=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_TRIM_THRESHOLD_=268435456 \
    OPENBLAS_NUM_THREADS=1

# Ray's cluster launcher mounts the token under this HOME.
ENV HOME=/home/ray

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
CMD ["rnfl", "--help"]
