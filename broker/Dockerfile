# Mosquitto, with accounts made on demand. The build context is the top of the repository.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

COPY containers/install-debian /usr/local/bin/
RUN install-debian mosquitto socat

COPY --chown=10001 containers/new-secret broker/start-broker broker/enrol broker/set-password /usr/local/bin/
ARG SHIPPED=fusion_service/hushwire_fusion/setup
COPY --chown=10001 ${SHIPPED}/mosquitto.conf broker/container.conf /etc/mosquitto/conf.d/
COPY --chown=10001 ${SHIPPED}/acl ${SHIPPED}/agent.acl /etc/mosquitto/
# Passwords and ACL grow with each agent, so they are in the volume. Mosquitto 2.1 refuses a link to them.
RUN sed --in-place s,/etc/mosquitto/hushwire/,/var/lib/hushwire/, /etc/mosquitto/conf.d/mosquitto.conf \
    && echo "include_dir /etc/mosquitto/conf.d" > /etc/mosquitto/mosquitto.conf

USER 10001
# A CONNECT with no user name must be answered with "not authorised".
HEALTHCHECK --interval=5s --timeout=10s --start-period=30s \
    CMD printf '\020\014\000\004MQTT\004\002\000\000\000\000' \
        | socat -t 5 - TCP:127.0.0.1:1883 | od -An -tx1 | grep -q '20 02 00 05'
CMD ["start-broker"]
