from motewise.alarm.plan.search.scenes import detection as detection  # MOVED
