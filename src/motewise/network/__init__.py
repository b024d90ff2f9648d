"""Where things are, and who hears whom."""
