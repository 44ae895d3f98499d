"""What other libraries need in order to take our arrays, and every reach into their internals."""
