# PostgreSQL, two servers and a proxy on port 8080. Beside this file, write a file .env that sets
#   POSTGRES_PASSWORD, FEED (the folder with products.csv) and SHOP_HOST (the name that visitors use).
# Put your own fields in the --show options below. Then, in this folder:
#   docker compose run --rm index    # first, and after each new feed
#   docker compose up --detach

x-crosslens: &crosslens
  build: {context: .., dockerfile: deploy/Containerfile}
  environment:
    CROSSLENS_COLLECTION: postgresql://crosslens@postgres/crosslens?collection=shop
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    FORWARDED_ALLOW_IPS: "*" # only the proxy can reach the servers

x-server: &server
  <<: *crosslens
  command: >
    serve feed --host 0.0.0.0 --allow-host ${SHOP_HOST:-localhost} --public --public-clicks
    --show captions --show keywords --show labels --show price
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    postgres: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/readyz')"]
    interval: 5s
    start_period: 10m

services:
  postgres:
    image: postgres:18
    command: -c shared_buffers=1GB -c max_wal_size=8GB
    environment:
      POSTGRES_USER: crosslens
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, crosslens]
      interval: 2s
      retries: 30

  # Only this one sees the feed.
  index:
    <<: *crosslens
    profiles: [index] # so that `up` does not run it
    command: index /feed/products.csv --name feed
    volumes: ["${FEED:?}:/feed:ro", "index:/data"]
    depends_on:
      postgres: {condition: service_healthy}

  # Their volumes hold the encoder and the caches, and can be deleted.
  first: {<<: *server, volumes: ["first:/data"]}
  second: {<<: *server, volumes: ["second:/data"]}

  proxy:
    image: nginx:stable
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./compose-nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./storefront:/srv/shop/storefront:ro
    restart: unless-stopped
    depends_on:
      # nginx looks their addresses up once.
      first: {condition: service_healthy, restart: true}
      second: {condition: service_healthy, restart: true}

volumes: {postgres: {}, index: {}, first: {}, second: {}}
