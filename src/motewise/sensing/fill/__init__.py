"""Filling the gaps in a history, from both sides and from the other sensors."""
