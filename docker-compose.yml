# Redis, workers and the dashboard on one host. See docs/install.md.
#
#   printf 'PADDOCK_REDIS_PASSWORD=%s\nPADDOCK_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env
#   docker compose up --build --detach --scale worker=4
name: paddock

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-paddock: &paddock
  <<: *service
  build: .
  init: true
  depends_on:
    redis: {condition: service_healthy}

x-settings: &settings
  PADDOCK_REDIS: redis://:${PADDOCK_REDIS_PASSWORD:?put it in .env, from openssl rand -hex 24}@redis
  PADDOCK_QUEUE: ${PADDOCK_QUEUE:-default}

x-check: &check
  interval: 5s
  timeout: 3s
  retries: 3
  start_period: 2m

services:
  redis:
    <<: *service
    image: redis:8
    user: redis
    # It first removes a write that a crash cut short. See "What Redis must do" in docs/lifecycle.md.
    # Leave the host twice `maxmemory`: Redis forks to rewrite its append-only file.
    command:
      - sh
      - -c
      - |
        log=/data/appendonlydir/appendonly.aof.manifest
        [ ! -e $$log ] || echo y | redis-check-aof --fix $$log
        exec redis-server --requirepass "$$REDISCLI_AUTH" --dir /data \
          --maxmemory ${PADDOCK_REDIS_MAXMEMORY:-2gb} --maxmemory-policy noeviction \
          --appendonly yes --appendfsync ${PADDOCK_APPENDFSYNC:-always} --aof-load-truncated no
    environment:
      REDISCLI_AUTH: ${PADDOCK_REDIS_PASSWORD}
    volumes: ["redis:/data"]
    ports: ["${PADDOCK_BIND:-127.0.0.1}:6379:6379"]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  # It has no name and no port on the host, so that there can be many.
  worker:
    <<: *paddock
    command: [worker, --http, "0.0.0.0:9100"]
    environment:
      <<: *settings
      PADDOCK_SLOTS: ${PADDOCK_SLOTS:-2}
      PADDOCK_CACHE_MB: ${PADDOCK_CACHE_MB:-1536}
    # Frames are cached in /dev/shm, of which Docker gives 64 MB unless told. Only what is used takes memory.
    shm_size: ${PADDOCK_SHM_SIZE:-2gb}
    tmpfs: [/tmp]
    # Running jobs get 30 s to finish.
    stop_grace_period: 45s
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:9100/readyz"]

  dashboard:
    <<: *paddock
    command: [dashboard, --http, "0.0.0.0:8470"]
    environment:
      <<: *settings
      PADDOCK_TOKEN: ${PADDOCK_TOKEN:?put it in .env, from openssl rand -hex 24}
    ports: ["${PADDOCK_BIND:-127.0.0.1}:8470:8470"]
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:8470/healthz"]

volumes:
  redis:
