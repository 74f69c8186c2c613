# The fusion service. The build context is the top of the repository.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

COPY containers/install-debian /usr/local/bin/
RUN install-debian python3-venv
ENV PATH=/opt/hushwire/bin:$PATH OPENBLAS_NUM_THREADS=1

COPY containers/install-hushwire /usr/local/bin/
COPY pyproject.toml LICENSE /src/
RUN install-hushwire .
# Up to here the layers are those of the agent's image, and are built and stored once.
RUN install-hushwire '.[postgres]'

COPY shared /src/shared
COPY fusion_service/hushwire_fusion /src/fusion_service/hushwire_fusion
RUN install-hushwire '.[postgres]'

COPY --chown=10001 containers/new-secret fusion_service/start-fusion /usr/local/bin/
COPY --chown=10001 fusion_service/container.toml /etc/hushwire/fusion.toml
USER 10001
WORKDIR /var/lib/hushwire
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s \
    CMD ["python", "-S", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["start-fusion"]
