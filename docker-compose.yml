# PostgreSQL, Kafka, Confluent's Schema Registry and cdcproto, for trying things out. Only this machine can connect.
#
#     docker compose up --build --detach
#     docker compose exec postgres psql -U postgres shop -c "UPDATE invoice SET paid_at = now()"
#     docker compose exec cdcproto cdcproto tail shop.public.invoice
name: cdcproto

services:
  postgres:
    build:
      context: .
      dockerfile: sidecar/deploy/Dockerfile.postgres
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: postgres
    configs:
      - {source: shop, target: /docker-entrypoint-initdb.d/1-shop.sql}
      - {source: role, target: /docker-entrypoint-initdb.d/2-role.sql}
      - {source: password, target: /docker-entrypoint-initdb.d/3-password.sql}
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, since the server that runs the first scripts listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 5s
      retries: 30

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8081"]
      interval: 2s
      retries: 60

  cdcproto:
    build:
      context: .
      dockerfile: sidecar/deploy/Dockerfile
    command: [run]
    environment:
      CDCPROTO_NAME: shop
      CDCPROTO_SOURCE_URL: postgresql://cdc@postgres/shop?sslmode=disable
      CDCPROTO_SOURCE_PASSWORD: cdc
      CDCPROTO_KAFKA_BROKERS: kafka:19092
      CDCPROTO_REGISTRY_URL: http://registry:8081
      CDCPROTO_HTTP_LISTEN: 0.0.0.0:9187
    ports: ["127.0.0.1:9187:9187"]
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
      registry: {condition: service_healthy}

configs:
  shop: {file: sql/shop.sql}
  role: {file: sql/role.sql}
  password: {content: "ALTER ROLE cdc PASSWORD 'cdc';"}
