"""Putting a checkpoint on the Hugging Face hub, with a model card."""
