# A TLS proxy, two replicas and Valkey. docs/deployment.md has the steps.
name: mail-gateway

x-gateway: &gateway
  build: ../..
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 1536m  # MAIL_MEMORY_MB (1024 by default), and 500 more: see docs/workers.md
  memswap_limit: 1536m  # so that no mail or password is swapped out
  pids_limit: 512
  stop_grace_period: 8m  # the longest that a send to a slow server, and its Sent copy, can take
  depends_on: [valkey]
  environment:
    IMAP_HOST: ${IMAP_HOST:?}
    SMTP_HOST: ${SMTP_HOST:?}
    SMTP_PORT: ${SMTP_PORT:-587}
    MAIL_PUBLIC_URL: https://${MAIL_PUBLIC_HOST:?}
    MAIL_SIGN_IN: ${MAIL_SIGN_IN:-}  # password or sso: see docs/sign-in.md
    MAIL_SSO_ISSUER: ${MAIL_SSO_ISSUER:-}
    MAIL_SSO_CLIENT_ID: ${MAIL_SSO_CLIENT_ID:-}
    MAIL_SSO_CLIENT_SECRET: ${MAIL_SSO_CLIENT_SECRET:-}
    MAIL_SSO_SCOPE: ${MAIL_SSO_SCOPE:-}
    MAIL_TRUSTED_PROXY: 172.28.0.10
    MAIL_STATE_URL: redis://:${VALKEY_PASSWORD:?}@valkey:6379/0
    MAIL_STATE_KEY: ${MAIL_STATE_KEY:?}
    MAIL_POLICY: /etc/mail-gateway/policy.toml
    MAIL_AUDIT_LOG: /var/log/mail-gateway/audit.jsonl
    MAIL_METRICS_BIND: 0.0.0.0:9033
  volumes:
    # A folder, not the file: an editor replaces the file, and a mounted file would not follow.
    - ./policy:/etc/mail-gateway:ro
    - audit:/var/log/mail-gateway

services:
  proxy:
    image: nginx:stable-alpine
    restart: unless-stopped
    ports: ["443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./tls:/etc/nginx/tls:ro
    networks:
      front: {ipv4_address: 172.28.0.10}

  gateway-1:
    <<: *gateway
    networks:
      front: {ipv4_address: 172.28.0.11}
      state: {}

  gateway-2:
    <<: *gateway
    networks:
      front: {ipv4_address: 172.28.0.12}
      state: {}

  valkey:
    image: valkey/valkey:8-alpine
    restart: unless-stopped
    # The send ledger and sign-ins must survive a restart, and must never be evicted.
    command: valkey-server --requirepass ${VALKEY_PASSWORD:?} --appendonly yes --appendfsync always --maxmemory 256mb --maxmemory-policy noeviction
    volumes: ["state:/data"]
    networks: [state]

networks:
  front:
    ipam:
      config: [{subnet: 172.28.0.0/24}]
  state:
    internal: true

volumes:
  audit:
  state:
