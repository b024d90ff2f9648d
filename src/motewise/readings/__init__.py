"""Readings as they came, what they measure, and rounds as a view of them. No files here."""
