"""What every format shares: paths and streams, atomic writes, progress bars and arguments."""
