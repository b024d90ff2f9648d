"""The rounds: readings in, polls and estimates out."""
