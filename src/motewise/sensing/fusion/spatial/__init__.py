"""Kriging: the field from one round alone, and between the sensors."""
