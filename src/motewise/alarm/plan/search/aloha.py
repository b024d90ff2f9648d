from motewise.alarm.plan.search.trial import best_send_probability as best_send_probability  # MOVED
