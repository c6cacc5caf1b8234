# One process on SQLite: `docker compose up`. See docs/deployment.md.
name: sika

services:
  sika:
    build: .
    restart: unless-stopped
    # Reaps what a sandboxed command leaves behind.
    init: true
    # Runs drain first, and tools get time to stop.
    stop_grace_period: 30s
    ports:
      - ${SIKA_LISTEN:-127.0.0.1:2026}:2026
    env_file:
      - path: .env
        required: false
    volumes:
      - home:/data
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
      # The next three are for bubblewrap. Without them all works but the agent's `bash` tool.
      # Docker's own filter refuses to make namespaces and to mount.
      - seccomp=./deploy/seccomp.json
      # Docker's AppArmor profile refuses every mount.
      - apparmor=unconfined
      # The kernel refuses a new /proc while parts of the container's own are masked.
      - systempaths=unconfined

volumes:
  home:
