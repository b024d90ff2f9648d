"""From cells to meaning: numbers, times, ids and positions."""
