"""Data preparation and training for IV-CoT. Each module with a command runs as `python -m train.<name>`."""
