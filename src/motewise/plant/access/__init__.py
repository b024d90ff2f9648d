"""The ways for alarms to take the air: CSMA/CA, cells in slots, and the papers' contention."""
