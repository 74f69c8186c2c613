"""Values, bounds and states, derived from what the store holds."""
