"""Timings and memory measurements. Each module runs as `python -m benchmarks.<name>`."""
