from motewise.sensing.replay.history import Replay  # noqa: F401  # MOVED
