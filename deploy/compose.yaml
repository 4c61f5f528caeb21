# The portal, PostgreSQL, Redis and a proxy for HTTPS. Runners belong on the GPU hosts: see headroom-runner@.service.
# Set the three variables in a file .env beside this one. `openssl rand -hex 24` makes a password that fits in a URL.
name: headroom

services:
  portal:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [up, --host, 0.0.0.0, --no-runner, --no-examples]
    environment:
      HEADROOM_PUBLIC_URL: https://${HEADROOM_DOMAIN:?set it in .env}
      HEADROOM_DATABASE_URL: postgres://headroom:${POSTGRES_PASSWORD:?set it in .env}@database/headroom
      HEADROOM_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
      HEADROOM_PROXY: "*"  # Its port is not published, so only these containers reach it.
      HEADROOM_LOG_FORMAT: json
    volumes: [home:/var/lib/headroom]
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      start_period: 60s
    init: true
    restart: unless-stopped

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: headroom
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, headroom]
      interval: 3s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7
    # It holds nothing that is worth saving.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    # Redis speaks plain TCP. Set REDIS_ADDRESS to this host's address on the private network of the runners.
    ports: ["${REDIS_ADDRESS:-127.0.0.1}:6379:6379"]
    restart: unless-stopped

  proxy:
    image: caddy:2
    command: [caddy, reverse-proxy, --from, "${HEADROOM_DOMAIN}", --to, "portal:8000"]
    ports: ["80:80", "443:443"]
    volumes: [certificates:/data]
    restart: unless-stopped

volumes:
  home:
  database:
  certificates:
