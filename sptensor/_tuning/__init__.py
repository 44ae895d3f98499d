"""The thresholds and cost models by which Python code chooses a route, each with its reason.

Those of the compiled code are in `_core/include/tuning.h`.
"""
