"""The core of a fleet in events mode: acknowledgements, threshold rounds and the budget."""
