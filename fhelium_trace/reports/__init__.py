"""Ways to show a snapshot. Private."""
