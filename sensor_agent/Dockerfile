# The sensor agent. The build context is the top of the repository.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

COPY containers/install-debian /usr/local/bin/
RUN install-debian python3-venv
ENV PATH=/opt/hushwire/bin:$PATH OPENBLAS_NUM_THREADS=1

COPY containers/install-hushwire /usr/local/bin/
COPY pyproject.toml LICENSE /src/
RUN install-hushwire .

COPY shared /src/shared
COPY sensor_agent/hushwire_agent /src/sensor_agent/hushwire_agent
COPY testbed /src/testbed
RUN install-hushwire .

USER 10001
ENV STATE_DIRECTORY=/var/lib/hushwire
HEALTHCHECK --interval=5m --timeout=60s CMD ["hushwire-agent", "check"]
CMD ["hushwire-agent", "run"]
