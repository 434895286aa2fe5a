"""Pure functions of the data: figures, verdicts, notes and findings. Private."""
