# The server, PostgreSQL and the example Rasa assistant; see docs/server.md.

x-environment: &environment
  DIALOGX_TOKEN: ${DIALOGX_TOKEN:?Set it to a long random text.}
  DIALOGX_DB: postgresql://dialogx@db/dialogx
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random text.}

services:
  db:
    image: postgres:17
    environment:
      POSTGRES_USER: dialogx
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["history:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dialogx]
      interval: 5s
    restart: unless-stopped

  server:
    build: {context: ., target: server}
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    depends_on: {db: {condition: service_healthy}}
    stop_grace_period: 65s  # replies under way get 60
    restart: unless-stopped

  rasa:
    build: {context: ., target: rasa}
    environment:
      <<: *environment
      DIALOGX_SERVER: http://server:8000
    ports: ["127.0.0.1:5005:5005"]
    depends_on: {server: {condition: service_healthy}}
    restart: unless-stopped

volumes:
  history:
