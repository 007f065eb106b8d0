# Postgres with pgvector, and optionally Qdrant, on this machine's loopback. See docs/deployment.md.
#   POSTGRES_PASSWORD=... docker compose up -d                    postgresql://memory:PASSWORD@127.0.0.1:5432/memory
#   POSTGRES_PASSWORD=... docker compose --profile qdrant up -d   and qdrant_url="http://127.0.0.1:6333"
services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: memory
      POSTGRES_DB: memory
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "memory"]
      interval: 5s
      retries: 12

  qdrant:
    image: qdrant/qdrant:latest # pin the version that matches your qdrant-client
    profiles: [qdrant]
    restart: unless-stopped
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    ports: ["127.0.0.1:6333:6333"]
    volumes: ["qdrant:/qdrant/storage"]

volumes:
  postgres:
  qdrant:
