"""Checking the arguments of a scatter, for any device."""
