"""The two papers' experiments, with our defaults beside their methods."""
