from motewise.alarm.plan.search.trial import require_detection as require_detection  # MOVED
