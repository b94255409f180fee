"""Predictions for a whole dataset: making, storing, reading and showing them."""
