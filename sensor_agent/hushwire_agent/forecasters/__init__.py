"""What a sensor expects of its next readings."""
