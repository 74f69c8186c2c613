"""What agent and service agree on: topics, wire format, forecast, threshold and the MQTT link."""
