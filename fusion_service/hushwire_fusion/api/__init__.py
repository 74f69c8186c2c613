"""The REST interface. It answers from the store alone, so any instance can answer for any fleet."""
