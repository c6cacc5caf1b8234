# What compose.cluster.yaml starts with. After the first start, edit the copy in the `home` volume.
database:
  backend: postgres
  postgres_url: $POSTGRES_URL

stream_bridge:
  type: redis
  redis_url: $REDIS_URL

server:
  public_url: $SIKA_PUBLIC_URL
  trusted_proxies: [172.28.26.10]

log_format: json
