from motewise.sensing.quality.stuck import PROVEN as PROVEN  # MOVED
from motewise.sensing.quality.stuck import Repeats as Repeats  # MOVED
