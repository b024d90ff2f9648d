"""Readings that say nothing about the field, and the sensors that send them."""
