"""Finding alarms: readings past a limit, lasting faults and silent devices."""
