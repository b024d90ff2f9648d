"""Whom to poll."""
