from motewise.sensing.learn_to_sense.tasks import inferred_positions as inferred_positions  # MOVED
