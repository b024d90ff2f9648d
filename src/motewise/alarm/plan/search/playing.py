from motewise.alarm.plan.search.trial import arrival_slots as arrival_slots  # MOVED
