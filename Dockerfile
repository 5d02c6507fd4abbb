# Debian 13, for its nft 1.1.3: Debian 12's crashes on a node where another program has written sets with a newer one.
ARG BASE=docker.io/library/node:24-trixie-slim
# Under a small memory limit V8 would cap its young generation at 1 MiB, which makes misses several times dearer.
# One background thread holds less memory than four, and takes less of a shared core from the thread that serves.
ARG IMAGE_NODE_OPTIONS="--max-semi-space-size=8 --v8-pool-size=1"

FROM ${BASE} AS build
# iptables is for node-cache mode, which looks after NodeLocal DNSCache's rules; conntrack is for doctor.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev iproute2 nftables iptables conntrack
WORKDIR /app
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/image/system-layers.sh scripts/image/
RUN bash scripts/image/system-layers.sh /layers
COPY scripts scripts
COPY src src
# Without VERSION, the program reports the version in package.json.
ARG VERSION
# V8 may refuse a code cache that was made with other options.
ARG IMAGE_NODE_OPTIONS
RUN npm run build && { test -z "${VERSION}" || npm pkg set version="${VERSION}"; } \
  && NODE_OPTIONS="${IMAGE_NODE_OPTIONS}" node --import tsx scripts/image/app-layer.ts /layers/app

# The image starts empty, so it holds no package manager, compiler or other program that it does not run.
FROM scratch
COPY --from=build /layers/node /
COPY --from=build /layers/tools /
COPY --from=build /layers/app /
ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin NEARDNS_STATE_DIR=/var/lib/neardns
ARG IMAGE_NODE_OPTIONS
ENV NODE_OPTIONS=${IMAGE_NODE_OPTIONS}
ENTRYPOINT ["neardns"]
CMD ["--help"]
