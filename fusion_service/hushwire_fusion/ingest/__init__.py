"""The service's shell: it owns fleets, feeds their cores from the broker, and commits."""
