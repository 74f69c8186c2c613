"""The agent's shell: the loop, the reading of sources, the journal and systemd."""
