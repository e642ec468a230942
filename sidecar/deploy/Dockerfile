# The sidecar. From the top of the repository:
#
#     docker build -f sidecar/deploy/Dockerfile -t cdcproto:0.2.0 .
#
# Debian 13, since its librdkafka can do SCRAM with Kafka 4. Its compiler is GCC 14.
FROM debian:trixie-slim AS build
WORKDIR /src
COPY . .
RUN tests/packages.sh build
RUN OLDEST_GCC=14 make -j"$(nproc)" deb-sidecar

FROM debian:trixie-slim
# For ODBC sources, such as "odbc-postgresql odbc-mariadb libsqliteodbc".
ARG ODBC_DRIVERS=""
COPY --from=build /src/build/packages /tmp/packages
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/packages/*.deb libsasl2-modules $ODBC_DRIVERS \
    && rm -rf /tmp/packages /var/lib/apt/lists/*
USER 65532:65532
EXPOSE 9187
ENTRYPOINT ["cdcproto"]
CMD ["run"]
