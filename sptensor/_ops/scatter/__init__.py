"""Scatter on any device."""
