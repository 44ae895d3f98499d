"""Text formats, with an entry on each line."""
