"""The agent's decisions. It has no socket, clock or disk: `runtime` supplies those."""
