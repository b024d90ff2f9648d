"""From a history to the model of a patch."""
