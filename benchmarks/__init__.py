"""Comparative benchmarks. Run a benchmark with `python -m benchmarks.<name>`."""
