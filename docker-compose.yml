# Hubbub on one machine, with monitoring. Needs Docker Compose 2.24 or later. See docs/operations.md.
#   deploy/new-secrets
#   docker compose --profile demo up --build --detach --wait
name: hubbub

x-container: &container
  image: hubbub:0.2.0
  pull_policy: never
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  cpus: 1 # the image's thread pools have one thread each; raise both together
  mem_limit: 1g

x-settings: &settings
  HUBBUB_CONFIG: /etc/hubbub/hubbub.toml
  HUBBUB_KAFKA__SERVERS: kafka:9092
  HUBBUB_STORE: postgresql://hubbub@postgresql:5432/hubbub
  PGPASSWORD: ${POSTGRES_PASSWORD:?run deploy/new-secrets}
  HUBBUB_LISTEN__METRICS: 0.0.0.0:9464
  HUBBUB_ACCESS__PUBLIC_METRICS: "true" # the port is not published

x-tokens: &tokens
  HUBBUB_ACCESS__READ_TOKENS: ${READ_TOKEN:?run deploy/new-secrets}
  HUBBUB_ACCESS__WRITE_TOKENS: ${WRITE_TOKEN:?run deploy/new-secrets}

x-key: &key
  HUBBUB_PSEUDONYM_KEY: ${PSEUDONYM_KEY:?run deploy/new-secrets}

x-configured: &configured
  <<: *container
  environment: *settings
  env_file: [{ path: settings.env, required: false }] # secret settings, such as a source's key
  volumes: ["./deploy/compose:/etc/hubbub:ro"]

x-service: &service
  <<: *configured
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    setup: { condition: service_completed_successfully }
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen("http://127.0.0.1:9464/readyz")
    interval: 15s
    timeout: 10s
    start_period: 2m

services:
  setup:
    <<: *configured
    build: { context: ., dockerfile: deploy/image/Dockerfile }
    command: [setup]
    environment:
      <<: [*settings, *key]
    depends_on:
      kafka: { condition: service_healthy }
      postgresql: { condition: service_healthy }

  collector:
    <<: *service
    command: [serve, collector]
    environment:
      <<: [*settings, *tokens, *key]
      HUBBUB_LISTEN__COLLECTOR_HTTP: 0.0.0.0:8081
      HUBBUB_LISTEN__COLLECTOR_GRPC: 0.0.0.0:50052
    ports: ["127.0.0.1:8081:8081", "127.0.0.1:50052:50052"]

  binner:
    <<: *service
    command: [serve, binner]

  forecaster:
    <<: *service
    command: [serve, forecaster]
    deploy: { replicas: 2 }

  alert:
    <<: *service
    command: [serve, alert]

  classifier:
    <<: *service
    command: [serve, classifier]

  clusterer:
    <<: *service
    command: [serve, clusterer]
    mem_limit: 2g

  query:
    <<: *service
    command: [serve, query]
    environment:
      <<: [*settings, *tokens]
      HUBBUB_LISTEN__QUERY_HTTP: 0.0.0.0:8080
      HUBBUB_LISTEN__QUERY_GRPC: 0.0.0.0:50051
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]

  demo-feed:
    <<: *container
    profiles: [demo]
    restart: unless-stopped
    command: [demo-feed, --area, demo, --server, "collector:50052"]
    environment:
      HUBBUB_TOKEN: ${WRITE_TOKEN:?run deploy/new-secrets}
    depends_on:
      collector: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    env_file: [deploy/kafka/broker.conf]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test:
        - CMD-SHELL
        - KAFKA_HEAP_OPTS=-Xmx128m /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 20s
      timeout: 20s
      start_period: 2m

  postgresql:
    image: postgres:17-bookworm
    restart: unless-stopped
    shm_size: 256m
    command: [postgres, -c, wal_recycle=off] # a recycled log segment keeps deleted posts
    environment:
      POSTGRES_USER: hubbub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/new-secrets}
    volumes: ["postgresql:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the temporary server that initializes the data directory uses the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hubbub]
      interval: 5s
      start_period: 1m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/new-secrets}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/hubbub.yml:ro
      - ./deploy/grafana/providers.yml:/etc/grafana/provisioning/dashboards/hubbub.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 2m

volumes:
  kafka:
  postgresql:
  prometheus:
  grafana:
