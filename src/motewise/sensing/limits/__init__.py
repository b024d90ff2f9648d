"""Limits on the readings, and the alerts that they raise."""
