"""Orders that are known only through a comparison function."""
