# paddock's .deb on Debian 13, which has pandas 2.2. docs/install.md says how to add libraries for jobs.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS build
COPY . /src
RUN /src/packaging/deb/build

FROM ${BASE}
COPY --from=build /src/dist /tmp/dist
# The user's number is fixed, and given as a number, for Kubernetes' runAsNonRoot. curl is for health checks.
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/paddock paddock \
    && apt-get update -q \
    && DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends /tmp/dist/paddock_*.deb \
        ca-certificates curl python3-matplotlib python3-scipy python3-sklearn python3-statsmodels redis-server \
        python3-jinja2 python3-openpyxl python3-tables python3-tabulate python3-xlrd \
        fonts-wqy-microhei python3-seaborn python3-sympy python3-tqdm python3-tz \
    && rm -rf /tmp/dist /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["paddock"]
CMD ["worker"]
