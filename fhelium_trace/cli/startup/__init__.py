"""Not imported: see sitecustomize.py."""
