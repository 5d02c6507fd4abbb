# Debian 12, for its nft 1.0.6: sets written by nft 1.1.3 or later crash the older nft inside kube-proxy and Calico.
ARG BASE=docker.io/library/node:24-bookworm-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/build.mjs scripts/build-addon.mjs scripts/setup.mjs scripts/
COPY src src
# An install may do without the add-on; the image may not.
RUN npm run build && test -f build/sockets.node && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE}
# iptables is for node-cache mode, which looks after NodeLocal DNSCache's rules; conntrack is for doctor.
RUN apt-get update && apt-get install -y --no-install-recommends iproute2 nftables iptables conntrack \
  && rm -rf /var/lib/apt/lists/* \
  && ln -s /app/dist/bin/neardns.cjs /usr/local/bin/neardns
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/build /app/build
COPY --from=build /app/dist/bin /app/dist/bin
ENV NEARDNS_STATE_DIR=/var/lib/neardns
ENTRYPOINT ["neardns"]
CMD ["--help"]
