"""Sensor fusion for one quantity, on plain arrays.

Read it in this order: `model` states the equations, `kalman` is the textbook filter, `tracking`
takes one round through it with `gating` and `adaptation` at its side, and `engine` holds the whole
network. `fitting` finds the model, `polls` chooses the readings, and `send_on_delta` estimates the
sensors that are silent within their deadbands.
"""
