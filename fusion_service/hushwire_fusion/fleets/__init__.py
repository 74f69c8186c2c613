"""What the cores of both modes share."""
