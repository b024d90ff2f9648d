from motewise.alarm.stored import TrainedScheme as TrainedScheme  # MOVED
