"""The alarm simulator, on plain arrays: who wakes, the air, and the event loop."""
