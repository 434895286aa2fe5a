"""Settings, thresholds and facts about the machine. Only `topology` is public."""
