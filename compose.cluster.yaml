# nginx, two gateways and a worker, on PostgreSQL and Redis. See docs/deployment.md.
name: sika-cluster

x-node: &node
  extends:
    file: compose.yaml
    service: sika
  environment:
    GATEWAY_PORT: 8001
    POSTGRES_URL: postgresql://sika:${POSTGRES_PASSWORD:?put it in .env, as letters and digits}@postgres/sika
    REDIS_URL: redis://redis
    SIKA_PUBLIC_URL: ${SIKA_PUBLIC_URL:-http://localhost:2026}
  depends_on:
    first-config:
      condition: service_completed_successfully
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  nginx:
    image: nginx:1.28
    restart: unless-stopped
    user: nginx
    cap_drop: [ALL]
    # The upstream becomes every address that Docker's DNS has for `gateway`, and follows changes.
    command:
      - sh
      - -ec
      - |
        sed -e 's|server 127.0.0.1:8001|zone gateway 64k; resolver 127.0.0.11 valid=5s; server gateway:8001 resolve|' \
            -e 's|access.log no_query|/dev/stdout no_query|' /etc/nginx/sika.conf > /tmp/nginx.conf
        exec nginx -p /tmp -c /tmp/nginx.conf -g 'daemon off;'
    ports:
      - ${SIKA_LISTEN:-127.0.0.1:2026}:2026
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/sika.conf:ro
    networks:
      default:
        # The one address in `server.trusted_proxies`.
        ipv4_address: 172.28.26.10
    depends_on:
      gateway:
        condition: service_healthy

  gateway:
    <<: *node
    command: [sika, serve, --workers, "${SIKA_WORKERS:-2}"]
    ports: !reset []
    deploy:
      replicas: 2

  worker:
    <<: *node
    command: [sika, worker]
    ports: !reset []
    # It has no port to ask.
    healthcheck:
      disable: true

  # The config lies in the shared volume, where admins edit it, so it is copied there once.
  first-config:
    build: .
    command: [sh, -c, "test -e config.yaml || cp /etc/sika/config.yaml ."]
    network_mode: none
    volumes:
      - home:/data
      - ./deploy/cluster.config.yaml:/etc/sika/config.yaml:ro

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: sika
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which is closed while a new database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sika]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    # It holds only live streams, so nothing is saved.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

networks:
  default:
    ipam:
      config:
        - subnet: 172.28.26.0/24
          ip_range: 172.28.26.128/25

volumes:
  home:
  postgres:
