x-cssvm: &cssvm
  build: .
  init: true
  stop_grace_period: 40s
  environment: &settings
    CSSVM_DATABASE_URL: postgresql://cssvm:${POSTGRES_PASSWORD:-cssvm}@db/cssvm
    CSSVM_GOVERNED: ${CSSVM_GOVERNED:-false}
    CSSVM_RETAIN_MONTHS: ${CSSVM_RETAIN_MONTHS:-0}

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: cssvm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-cssvm}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cssvm]
      interval: 2s
      retries: 30

  # Creates the schema and the first API key: CSSVM_BOOTSTRAP_KEY, or a new one that it prints.
  setup:
    <<: *cssvm
    command: [keys, bootstrap]
    environment:
      <<: *settings
      CSSVM_BOOTSTRAP_KEY: ${CSSVM_BOOTSTRAP_KEY:-}
    depends_on:
      db:
        condition: service_healthy

  api:
    <<: *cssvm
    command: [serve, --host, 0.0.0.0, --no-trainer]
    restart: unless-stopped
    environment:
      <<: *settings
      CSSVM_ROOT_PATH: ${CSSVM_ROOT_PATH:-}
      # The port is published on loopback only, so whatever reaches it is a proxy on this machine.
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-*}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
      interval: 10s
      start_period: 30s
    depends_on: &after-setup
      setup:
        condition: service_completed_successfully

  worker:
    <<: *cssvm
    command: [worker]
    restart: unless-stopped
    environment:
      <<: *settings
      CSSVM_DASK_SCHEDULER: ${CSSVM_DASK_SCHEDULER:-}
    depends_on: *after-setup

  # Dask runs whatever code it is sent, so these two publish no port and get no database password.
  scheduler: &dask
    profiles: [cluster]
    build: .
    init: true
    restart: unless-stopped
    entrypoint: [dask]
    command: [scheduler, --no-dashboard]

  searcher:
    <<: *dask
    command: [worker, --no-dashboard, --nworkers, auto]
    environment:
      DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    depends_on: [scheduler]

volumes:
  data:
