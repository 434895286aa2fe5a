"""Timelines: typical and slow steps, found in the run's clips."""
