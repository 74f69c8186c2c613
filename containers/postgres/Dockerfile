# PostgreSQL for the compose file's cluster profile. The build context is the top of the repository.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

COPY containers/install-debian /usr/local/bin/
RUN install-debian postgresql \
    && rm -rf /var/lib/postgresql/* \
    && ln --symbolic /usr/lib/postgresql/*/bin /opt/postgresql
ENV PATH=/opt/postgresql:$PATH PGDATA=/var/lib/hushwire/postgres

COPY --chown=10001 containers/new-secret containers/postgres/start-postgres /usr/local/bin/
USER 10001
# On SIGTERM PostgreSQL would wait for its clients to leave.
STOPSIGNAL SIGINT
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s \
    CMD ["pg_isready", "--host=/tmp", "--dbname=postgres"]
CMD ["start-postgres"]
