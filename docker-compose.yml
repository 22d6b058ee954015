x-cssvm: &cssvm
  build: .
  init: true
  stop_grace_period: 40s
  volumes:
    - secrets:/secrets:ro
  environment: &settings
    CSSVM_DATABASE_URL: postgresql://cssvm_service@db/cssvm
    PGPASSFILE: /secrets/pgpass
    CSSVM_GOVERNED: ${CSSVM_GOVERNED:-false}
    CSSVM_RETAIN_MONTHS: ${CSSVM_RETAIN_MONTHS:-0}
    # Only `api` sends events. With the URL, the others' events count even before it starts.
    CSSVM_WEBHOOK_URL: ${CSSVM_WEBHOOK_URL:-}
    # A name without a value is passed on only if it is set.
    CSSVM_SEAL_SECONDS:
    CSSVM_DATABASE_SECONDS:
    CSSVM_READ_SECONDS:
    CSSVM_WRITE_SECONDS:
    CSSVM_REQUEST_MEGABYTES:
    CSSVM_REQUEST_SECONDS:

services:
  db:
    image: postgres:17
    restart: unless-stopped
    # The image demands a password for the superuser. Nobody needs to know it.
    entrypoint: [bash, -c, 'POSTGRES_PASSWORD=$$SRANDOM$$SRANDOM$$SRANDOM$$SRANDOM exec docker-entrypoint.sh postgres']
    environment:
      POSTGRES_USER: cssvm
    volumes:
      - data:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cssvm]
      interval: 2s
      retries: 30

  # Gives the service a role of its own, with a random password, and shuts the superuser out of
  # the network. It also hands over tables that the superuser made or restored.
  roles:
    image: postgres:17
    environment:
      PGUSER: cssvm
      PGPASSFILE: /secrets/pgpass
      SERVICE_UID: "10001"
    volumes:
      - secrets:/secrets
      - socket:/var/run/postgresql
    entrypoint: [bash, -euc]
    command:
      - |
        umask 077
        [ -s "$$PGPASSFILE" ] || echo "*:*:*:cssvm_service:$$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" > "$$PGPASSFILE"
        chown "$$SERVICE_UID" "$$PGPASSFILE"
        psql --quiet --set ON_ERROR_STOP=1 --set password="$$(cut -d: -f5 "$$PGPASSFILE")" <<'SQL'
        SELECT 'CREATE ROLE cssvm_service' WHERE to_regrole('cssvm_service') IS NULL \gexec
        ALTER ROLE cssvm_service LOGIN PASSWORD :'password';
        ALTER ROLE cssvm PASSWORD NULL;
        ALTER DATABASE cssvm OWNER TO cssvm_service;
        SELECT format('ALTER TABLE %I OWNER TO cssvm_service', tablename) FROM pg_tables
          WHERE schemaname = 'public' AND tableowner <> 'cssvm_service' \gexec
        SQL
    depends_on:
      db:
        condition: service_healthy

  # Creates the schema and the first API key: CSSVM_BOOTSTRAP_KEY, or a new one that it prints.
  setup:
    <<: *cssvm
    command: [keys, bootstrap]
    environment:
      <<: *settings
      CSSVM_BOOTSTRAP_KEY: ${CSSVM_BOOTSTRAP_KEY:-}
    depends_on:
      roles:
        condition: service_completed_successfully

  api:
    <<: *cssvm
    command: [serve, --host, 0.0.0.0, --no-trainer]
    restart: unless-stopped
    environment:
      <<: *settings
      CSSVM_ROOT_PATH: ${CSSVM_ROOT_PATH:-}
      CSSVM_OIDC_ISSUER: ${CSSVM_OIDC_ISSUER:-}
      CSSVM_OIDC_AUDIENCE: ${CSSVM_OIDC_AUDIENCE:-}
      CSSVM_OIDC_CLIENT_ID: ${CSSVM_OIDC_CLIENT_ID:-}
      CSSVM_OIDC_CLIENT_SECRET: ${CSSVM_OIDC_CLIENT_SECRET:-}
      CSSVM_OIDC_SCOPE: ${CSSVM_OIDC_SCOPE:-}
      CSSVM_OIDC_ROLES_CLAIM: ${CSSVM_OIDC_ROLES_CLAIM:-}
      CSSVM_OIDC_PERSON_CLAIM: ${CSSVM_OIDC_PERSON_CLAIM:-}
      CSSVM_OIDC_REFRESH_SECONDS: ${CSSVM_OIDC_REFRESH_SECONDS:-}
      CSSVM_OIDC_SESSION_MINUTES: ${CSSVM_OIDC_SESSION_MINUTES:-}
      CSSVM_WEBHOOK_SECRET: ${CSSVM_WEBHOOK_SECRET:-}
      CSSVM_WEBHOOK_SECONDS: ${CSSVM_WEBHOOK_SECONDS:-15}
      # A path in the container, so mount the file there.
      CSSVM_LETTER_TEMPLATE: ${CSSVM_LETTER_TEMPLATE:-}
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
    entrypoint: [with-compiled-solver, dask]
    command: [scheduler, --no-dashboard]

  searcher:
    <<: *dask
    command: [worker, --no-dashboard, --nworkers, auto]
    environment:
      DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
    depends_on: [scheduler]

volumes:
  data:
  secrets:
  socket:
