"""Estimates as retained JSON on MQTT, with Home Assistant discovery. Off unless the config asks for it."""
