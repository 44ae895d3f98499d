"""Reshaping and joining."""
