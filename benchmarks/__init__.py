"""Timings beside other tools; see docs/benchmarks.md."""
