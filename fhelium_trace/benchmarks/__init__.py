"""Active measuring, which may block. Of these modules only `timing` is public."""
