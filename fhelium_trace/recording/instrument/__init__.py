"""Timing code without editing it: targets, patches, and the stand-ins that they put in place."""
