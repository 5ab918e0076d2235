# Set SECRET_KEY and POSTGRES_PASSWORD (letters and digits, since it goes into a URL), and then:
#   docker compose -f deploy/compose.yaml up --build
name: batchjobs

x-batchjobs: &batchjobs
  image: batchjobs:1.2
  environment:
    DATABASE_URL: postgresql://batchjobs:${POSTGRES_PASSWORD:?}@database/batchjobs
    SECRET_KEY: ${SECRET_KEY:?}
    TIME_ZONE: ${TIME_ZONE:-UTC}
    LANGUAGE_CODE: ${LANGUAGE_CODE:-en-us}
  pull_policy: never
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: batchjobs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, because the server that first fills the volume answers on the socket, and then stops.
      test: [CMD, pg_isready, --host, localhost, --username, batchjobs]
      interval: 2s
      retries: 30

  migrate:
    <<: *batchjobs
    build: {context: .., dockerfile: deploy/Containerfile}
    command: [batchjobs, migrate]
    restart: "no"
    depends_on:
      database: {condition: service_healthy}

  web:
    <<: *batchjobs
    command: [batchjobs, serve, --web-only, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://localhost:8000/healthz')"]

  batch:
    <<: *batchjobs
    command: [batchjobs, batch_server, --name, batch]
    # Longer than the 20 s of BATCH_GRACE_SECONDS and the 8 s that a server may take after them.
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, batchjobs, batch_health, --server, batch]

volumes:
  database:
