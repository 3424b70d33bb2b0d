# syntax=docker/dockerfile:1

# The compiler runs natively, and cross-compiles for another platform.
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
ARG BUILDARCH TARGETARCH
ENV CGO_ENABLED=1 GOARCH=$TARGETARCH CC=target-cc
RUN set -eu; \
    case "$TARGETARCH" in amd64) cpu=x86_64 ;; arm64) cpu=aarch64 ;; *) echo "only amd64 and arm64 are supported" >&2; exit 1 ;; esac; \
    if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
        apt-get update; \
        apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi; \
    printf '#!/bin/sh\nexec %s-linux-gnu-gcc "$@"\n' "$cpu" >/usr/local/bin/target-cc; \
    chmod +x /usr/local/bin/target-cc
WORKDIR /src
COPY . .
ARG VERSION=unversioned
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/sluice . \
    && packaging/licences.sh /out/licences \
    && cp LICENSE /out/licences/

# rootfs.sh picks the image's files. `make check-image` runs the binary among the same ones.
FROM debian:bookworm-slim AS files
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata
COPY packaging/rootfs.sh /usr/local/bin/
COPY --from=build /out/sluice /out/
RUN rootfs.sh /rootfs /out/sluice

# The bundled librdkafka has no GSSAPI, and Debian's is too old, so the kerberos image builds one.
FROM golang:1.26-bookworm AS kerberos-build
RUN apt-get update && apt-get install -y --no-install-recommends libcurl4-openssl-dev libsasl2-dev libssl-dev libzstd-dev zlib1g-dev
ADD https://github.com/confluentinc/librdkafka.git#v2.14.2 /librdkafka
WORKDIR /librdkafka
RUN ./configure --enable-gssapi --enable-ssl --enable-curl --enable-zlib --enable-zstd --disable-lz4-ext --enable-strip \
    && make -j"$(nproc)" libs \
    && make install
WORKDIR /src
COPY . .
ARG VERSION=unversioned
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    make kerberos VERSION="$VERSION"

FROM debian:bookworm-slim AS kerberos-files
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates krb5-user libcurl4 libsasl2-modules-gssapi-mit tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'sluice:x:65532:65532::/nonexistent:/nonexistent' >>/etc/passwd
COPY --from=kerberos-build /usr/local/lib/librdkafka.so.1 /usr/local/lib/
COPY --from=kerberos-build /src/bin/sluice-kerberos /usr/bin/sluice

FROM scratch AS base
ARG VERSION=unversioned
LABEL org.opencontainers.image.title=sluice \
      org.opencontainers.image.description="Loads Kafka topics into ClickHouse, exactly once" \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=build /out/licences /usr/share/doc/sluice
USER 65532:65532
ENV PATH=/usr/bin
ENV SLUICE_HTTP_ADDR=:9090
EXPOSE 9090
ENTRYPOINT ["/usr/bin/sluice"]

FROM base AS kerberos
COPY --from=kerberos-files / /

# The last stage is the default. It has no shell. A container's stop timeout should outlast
# SHUTDOWN_GRACE, though a kill loses nothing.
FROM base AS sluice
COPY --from=files /rootfs /
