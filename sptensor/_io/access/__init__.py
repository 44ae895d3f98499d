"""What the formats share: streams, atomic writes, threads, progress bars and arguments."""
