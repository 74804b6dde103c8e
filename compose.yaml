# `docker compose up` trains on simulated homes and serves their breakdowns.
# For your own data or for edge hosts, add an override from deploy/: see docs/deploying.md.
name: wattfed

x-wattfed: &wattfed
  image: wattfed:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    options: {max-size: 10m, max-file: "3"}

x-agent: &agent
  <<: *wattfed
  restart: unless-stopped
  # An agent that was dealt no homes has no invitation, and sleeps.
  entrypoint: [sh, -c, "test -e /inbox/wattfed_join && exec wattfed agent; exec sleep infinity"]
  environment:
    WATTFED_SECRETS_DIR: /inbox
    WATTFED_READINGS: /inbox/readings.parquet
    WATTFED_HOUSEHOLDS: /inbox/households.parquet
    WATTFED_COORDINATOR: coordinator:${WATTFED_GRPC_PORT:-50051}
    WATTFED_API_URL: https://api:${WATTFED_HTTPS_PORT:-8443}
    # The operator already holds these files. A `share` column in the households table overrides it.
    WATTFED_SHARE: hour
    WATTFED_ALLOW_UNMASKED: "true"
  networks: [agents]
  depends_on:
    provision: {condition: service_completed_successfully}
  healthcheck:
    test: test -e /data/connected || test ! -e /inbox/wattfed_join
    interval: 5s
    start_period: 10m

services:
  secrets:
    <<: *wattfed
    build:
      context: .
      args: [TORCH_INDEX]
    pull_policy: build
    command: [compose, secrets, /generated]
    network_mode: none
    volumes: ["postgres-secret:/generated/postgres", "redis-secret:/generated/redis", "secrets:/generated/wattfed"]

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: wattfed
      POSTGRES_PASSWORD_FILE: /secret/password
    volumes: ["postgres-secret:/secret:ro", "postgres:/var/lib/postgresql/data"]
    networks: [stores]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username wattfed
      interval: 3s
      start_period: 1m

  redis:
    image: redis:7-bookworm
    restart: unless-stopped
    user: redis
    command: [redis-server, /secret/redis.conf]
    volumes: ["redis-secret:/secret:ro"]
    networks: [stores]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: REDISCLI_AUTH=$$(cat /secret/password) redis-cli ping | grep -q PONG
      interval: 3s

  coordinator:
    <<: *wattfed
    restart: unless-stopped
    command: [server]
    environment:
      WATTFED_SECRETS_DIR: /secrets
      WATTFED_GRPC_HOST: 0.0.0.0
      WATTFED_GRPC_PORT: ${WATTFED_GRPC_PORT:-50051}
      WATTFED_HTTPS_PORT: ${WATTFED_HTTPS_PORT:-8443}
      WATTFED_OTHER_HOSTS: coordinator,api
    volumes: ["secrets:/secrets:ro", "coordinator:/data"]
    networks: [stores, agents]
    depends_on: &stores
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: python -c "import socket; socket.create_connection(('127.0.0.1', $$WATTFED_GRPC_PORT))"
      interval: 5s
      start_period: 2m

  api:
    <<: *wattfed
    restart: unless-stopped
    command: [api]
    environment:
      WATTFED_SECRETS_DIR: /secrets
      WATTFED_IN_CONTAINER: "true"
      WATTFED_HTTPS_HOST: 0.0.0.0
      WATTFED_HTTPS_PORT: ${WATTFED_HTTPS_PORT:-8443}
    ports: ["127.0.0.1:${WATTFED_PORT:-8000}:8000"]
    volumes: ["secrets:/secrets:ro"]
    networks: [stores, agents, outside]
    depends_on: *stores
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"
      interval: 5s
      start_period: 2m

  provision:
    <<: *wattfed
    command: [compose, provision, /inboxes]
    environment:
      WATTFED_SECRETS_DIR: /secrets
      WATTFED_PORT: ${WATTFED_PORT:-8000}
    volumes:
      - secrets:/secrets:ro
      - provision:/data
      - inbox-1:/inboxes/1
      - inbox-2:/inboxes/2
      - inbox-3:/inboxes/3
      - inbox-4:/inboxes/4
      - inbox-5:/inboxes/5
      - inbox-6:/inboxes/6
    networks: [stores]
    depends_on:
      coordinator: {condition: service_healthy}
      api: {condition: service_healthy}

  agent-1:
    <<: *agent
    volumes: ["inbox-1:/inbox:ro", "agent-1:/data"]
  agent-2:
    <<: *agent
    volumes: ["inbox-2:/inbox:ro", "agent-2:/data"]
  agent-3:
    <<: *agent
    volumes: ["inbox-3:/inbox:ro", "agent-3:/data"]
  agent-4:
    <<: *agent
    volumes: ["inbox-4:/inbox:ro", "agent-4:/data"]
  agent-5:
    <<: *agent
    volumes: ["inbox-5:/inbox:ro", "agent-5:/data"]
  agent-6:
    <<: *agent
    volumes: ["inbox-6:/inbox:ro", "agent-6:/data"]

networks:
  stores: {internal: true}
  agents: {internal: true}
  outside: {}

volumes:
  postgres:
  postgres-secret:
  redis-secret:
  secrets:
  coordinator:
  provision:
  inbox-1:
  inbox-2:
  inbox-3:
  inbox-4:
  inbox-5:
  inbox-6:
  agent-1:
  agent-2:
  agent-3:
  agent-4:
  agent-5:
  agent-6:
