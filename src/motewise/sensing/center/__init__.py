"""The fusion center as callers see it: ids, times and frames."""
