"""Access plans, made from a floor plan or an alarm log before the first alarm."""
