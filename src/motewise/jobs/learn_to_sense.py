"""Learn to Sense with a budget of polls. New programs import these from `motewise`."""

from motewise.sensing.learn_to_sense.budgeted import rebuild_rounds, train_poller

__all__ = ["rebuild_rounds", "train_poller"]
