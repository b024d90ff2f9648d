"""Maps of the field, and places for more sensors."""
