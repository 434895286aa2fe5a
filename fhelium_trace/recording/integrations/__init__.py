"""What the recorder knows of other libraries."""
