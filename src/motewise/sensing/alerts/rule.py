from motewise.sensing.limits.rule import AlertState as AlertState  # MOVED
from motewise.sensing.limits.rule import alerts_from_readings as alerts_from_readings  # MOVED
from motewise.sensing.limits.rule import probability_outside as probability_outside  # MOVED
