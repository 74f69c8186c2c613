"""Ways to try hushwire without hardware: demo, replay, study, fault simulation and containers."""
