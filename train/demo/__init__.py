"""Builds the bundled miniature from nothing: `python -m train.demo`."""
