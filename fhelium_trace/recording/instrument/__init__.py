"""Timing code without editing it: in place where Python can, and else by replacing it."""
