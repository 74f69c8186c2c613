"""The container testbed. `node` and `ledger` run in the agent's image, which has no docker package."""
