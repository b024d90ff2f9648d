from motewise.alarm.environment import AlarmEnvironment as AlarmEnvironment  # MOVED
