from motewise.sensing.limits.scoring import AlertScore as AlertScore  # MOVED
from motewise.sensing.limits.scoring import score_alerts as score_alerts  # MOVED
