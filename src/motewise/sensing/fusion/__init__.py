"""Sensor fusion for one quantity, on plain arrays.

Read it in this order: `model` states the equations, `kalman` is the textbook filter, `tracking`
takes one round through it with `faults` and `adaptation` at its side, and `engine` holds the whole
network. `fitting` finds the model, `polls` chooses the readings, and `tuning` has the constants.
"""
