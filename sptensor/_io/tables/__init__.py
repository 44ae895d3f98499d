"""Tables with a row for each entry, and labels in place of indices."""
