"""The sensor agent: reads sources and publishes the readings worth sending."""
