# The worker, which also runs the Prefect and MLflow servers of compose.yaml.
# Build from the repository's root: docker build -f infra/Dockerfile -t coa-worker .
FROM python:3.11-slim-bookworm

# torch's wheel brings CUDA. Triton needs a C compiler at run time.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap gcc g++ git \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/coa
COPY pyproject.toml README.md LICENSE dvc.yaml params.yaml ./
COPY infra/constraints.txt infra/
COPY coa_core coa_core
COPY flows flows
COPY plugins plugins
# vLLM pins its own torch and transformers, so it gets an environment of its own:
# set sampler.vllm.python to /opt/vllm/bin/python.
RUN pip install --no-cache-dir --constraint infra/constraints.txt '.[services]' \
    && python -m venv /opt/vllm \
    && /opt/vllm/bin/pip install --no-cache-dir 'vllm==0.36.*' \
    && useradd --create-home --uid 1000 coa

ENV DO_NOT_TRACK=1 \
    DVC_NO_ANALYTICS=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 1000
WORKDIR /workspace
CMD ["prefect", "worker", "start", "--pool", "coa-gpu", "--type", "process", "--limit", "1"]
