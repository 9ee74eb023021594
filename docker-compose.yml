# PostgreSQL, Temporal, Temporal Web, one gateway and two workers. See docs/operations.md.
name: holdfast

x-password: &password ${POSTGRES_PASSWORD:-holdfast}

x-holdfast: &holdfast
  build: .
  init: true
  restart: unless-stopped
  # A stop lets running steps finish for 30 s.
  stop_grace_period: 50s
  environment:
    HOLDFAST_DATABASE_URL: postgres://holdfast@postgres/holdfast
    PGPASSWORD: *password
    TEMPORAL_ADDRESS: temporal:7233
    HOLDFAST_PUBLIC_URL: ${HOLDFAST_PUBLIC_URL:-http://localhost:7400}
    HOLDFAST_TEMPORAL_WEB_URL: ${HOLDFAST_TEMPORAL_WEB_URL:-http://localhost:8233}
    HOLDFAST_ALLOWED_HOSTS: gateway
  volumes:
    - ./deploy/holdfast:/etc/holdfast:ro
    - work:/var/lib/holdfast/work
  depends_on:
    postgres: { condition: service_healthy }
    temporal-namespace: { condition: service_completed_successfully }

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.31.0
  volumes:
    - ./deploy/temporal:/deploy:ro

services:
  gateway:
    <<: *holdfast
    command: [serve, --role, gateway]
    ports: ["127.0.0.1:7400:7400"]

  worker:
    <<: *holdfast
    command: [serve, --role, worker]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:16
    restart: unless-stopped
    # A Holdfast process takes up to 17 connections, and Temporal's pools take about 100.
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: holdfast
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the first start runs a temporary server that answers on the socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, holdfast]
      interval: 2s
      retries: 60

  temporal-schema:
    <<: *temporal-job
    entrypoint: [sh, /deploy/schema.sh]
    environment:
      SQL_PASSWORD: *password
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: holdfast
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic-config.yaml
    volumes:
      - ./deploy/temporal:/deploy:ro
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *temporal-job
    entrypoint: [sh, /deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on: [temporal]

  temporal-web:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

volumes:
  postgres:
  work:
