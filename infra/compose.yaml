# Prefect, MLflow, PostgreSQL, an S3 store and a GPU worker on one host: docs/cluster.md.
# No secret has a default. Use letters and digits alone, since one goes into a URL.
name: coa

x-coa: &coa
  image: coa-worker
  build: {context: .., dockerfile: infra/Dockerfile}
  restart: unless-stopped
  init: true

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set S3_ACCESS_KEY in infra/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set S3_SECRET_KEY in infra/.env}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: coa
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in infra/.env}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sql}]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=coa], interval: 3s, retries: 40}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port leaves the container. The others have no authentication.
    command: [
      server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -volume.max=0, -master.telemetry=false,
      -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0,
    ]
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]

  buckets:
    <<: *coa
    restart: on-failure
    depends_on: [s3]
    environment: *s3
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        for name in {"dvc", "mlflow"} - {b["Name"] for b in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name)

  mlflow:
    <<: *coa
    depends_on:
      postgres: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://coa:${POSTGRES_PASSWORD:?}@postgres/mlflow
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=2
      - --artifacts-destination=s3://mlflow
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
    ports: ["127.0.0.1:5000:5000"]

  prefect:
    <<: *coa
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://coa:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: coa:${PREFECT_PASSWORD:?set PREFECT_PASSWORD in infra/.env}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/coa/ui
    command: [prefect, server, start, --host=0.0.0.0]
    ports: ["127.0.0.1:4200:4200"]

  worker:
    <<: *coa
    depends_on: [prefect, mlflow]
    environment:
      <<: *s3
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: coa:${PREFECT_PASSWORD:?}
      MLFLOW_TRACKING_URI: http://mlflow:5000
      COA_MLFLOW_URL: http://127.0.0.1:5000
      HF_HOME: /workspace/.coa/huggingface
    volumes: ["${COA_WORKSPACE:?set COA_WORKSPACE in infra/.env to a folder made by coa init}:/workspace"]
    shm_size: 16gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  databases:
    content: |
      CREATE DATABASE mlflow;
      CREATE DATABASE prefect;

volumes:
  postgres:
  s3:
