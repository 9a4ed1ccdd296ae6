FROM debian:12-slim AS build
WORKDIR /quire
COPY . .
RUN scripts/package

FROM debian:12-slim
# The package names its own dependencies. The others are the synthesisers, which it only recommends.
# hadolint ignore=DL3008
RUN --mount=from=build,source=/quire/build,target=/build \
    apt-get update \
    && apt-get install -y --no-install-recommends /build/quire_*.deb espeak-ng open-jtalk open-jtalk-mecab-naist-jdic \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /models
USER 65532:65532
ENV HF_HOME=/models XDG_CACHE_HOME=/models QUIRE_HOST=0.0.0.0
VOLUME /models
EXPOSE 8080
ENTRYPOINT ["quire"]
CMD ["serve"]
