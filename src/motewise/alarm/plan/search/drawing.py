from motewise.alarm.plan.search.scenes import Sample as Sample  # MOVED
from motewise.alarm.plan.search.scenes import draw_messages as draw_messages  # MOVED
from motewise.alarm.plan.search.scenes import mean_woken as mean_woken  # MOVED
