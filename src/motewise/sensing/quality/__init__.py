"""Faults: one file for each kind, with its rule in words and its thresholds named.

The audit, the fusion center and the live service all take their rules from here. `inspection`
applies them in order. The `find_` functions take one quantity's series as (sensors, rounds), with
NaN for a gap, and each takes the other sensors as its yardstick.
"""
