# A broker, the service and a simulated fleet in each mode. docs/containers.md has the details.
#
#   docker compose up --detach --scale events=10
#   docker compose exec fusion cat token            then sign in at http://127.0.0.1:8000/

x-build: &build
  context: .
  args:
    BASE_IMAGE: ${HUSHWIRE_BASE_IMAGE:-debian:trixie-slim}

x-common: &common
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Names resolve inside the stack alone, so "broker" never finds another host while ours is down.
  dns: [127.0.0.1]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-agent: &agent
  <<: *common
  build: {<<: *build, dockerfile: sensor_agent/Dockerfile}
  healthcheck:
    test: find /tmp/welcome -newermt '15 seconds ago' | grep -q .
    interval: 5s
    timeout: 10s
    start_period: 60s

x-cluster-agent: &cluster-agent
  <<: *agent
  profiles: [cluster]
  networks: [cluster]
  volumes: [cluster-agents:/var/lib/hushwire]
  depends_on: [cluster-broker, cluster-a, cluster-b]

x-cluster-instance: &cluster-instance
  <<: *common
  profiles: [cluster]
  build: {<<: *build, dockerfile: fusion_service/Dockerfile}
  networks: [cluster, front]
  volumes:
    - cluster-token:/var/lib/hushwire
    - cluster-mqtt-login:/run/hushwire/mqtt:ro
    - postgres-login:/run/hushwire/database:ro
  depends_on:
    cluster-broker: {condition: service_healthy}
    postgres: {condition: service_healthy}

services:
  broker:
    <<: *common
    build: {<<: *build, dockerfile: broker/Dockerfile}
    networks: [field]
    volumes:
      - broker:/var/lib/hushwire
      - mqtt-login:/run/hushwire/mqtt

  fusion:
    <<: *common
    build: {<<: *build, dockerfile: fusion_service/Dockerfile}
    networks: [field, front]
    ports: ["127.0.0.1:${HUSHWIRE_PORT:-8000}:8000"]
    volumes:
      - fusion:/var/lib/hushwire
      - mqtt-login:/run/hushwire/mqtt:ro
    depends_on:
      broker: {condition: service_healthy}

  events:
    <<: *agent
    command: python -m hushwire_testbed.containers.node events --sensors 8
    scale: 3
    networks: [field]
    volumes: [agents:/var/lib/hushwire]
    depends_on: [broker, fusion]

  sums:
    <<: *agent
    command: python -m hushwire_testbed.containers.node sums --sensors 20
    scale: 3
    networks: [field]
    volumes: [agents:/var/lib/hushwire]
    depends_on: [broker, fusion]

  # The cluster profile: a second stack, in which two instances share the fleets through PostgreSQL.

  postgres:
    <<: *common
    profiles: [cluster]
    build: {<<: *build, dockerfile: containers/postgres/Dockerfile}
    networks: [cluster]
    volumes:
      - postgres:/var/lib/hushwire
      - postgres-login:/run/hushwire/database

  cluster-broker:
    <<: *common
    profiles: [cluster]
    build: {<<: *build, dockerfile: broker/Dockerfile}
    networks:
      cluster: {aliases: [broker]}
    volumes:
      - cluster-broker:/var/lib/hushwire
      - cluster-mqtt-login:/run/hushwire/mqtt

  cluster-a:
    <<: *cluster-instance
    ports: ["127.0.0.1:${HUSHWIRE_PORT_A:-8001}:8000"]

  cluster-b:
    <<: *cluster-instance
    ports: ["127.0.0.1:${HUSHWIRE_PORT_B:-8002}:8000"]

  cluster-events:
    <<: *cluster-agent
    command: python -m hushwire_testbed.containers.node events --sensors 24

  cluster-sums:
    <<: *cluster-agent
    command: python -m hushwire_testbed.containers.node sums --sensors 60

networks:
  field: {internal: true}
  cluster: {internal: true}
  # An internal network cannot publish a port.
  front:

volumes:
  agents:
  broker:
  fusion:
  mqtt-login:
  cluster-agents:
  cluster-broker:
  cluster-mqtt-login:
  cluster-token:
  postgres:
  postgres-login:
