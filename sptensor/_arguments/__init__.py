"""Checking and converting arguments, and the wording of errors."""
