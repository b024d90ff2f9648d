from motewise.sensing.quality.fault import MEDIAN_SIZE as MEDIAN_SIZE  # MOVED
from motewise.sensing.quality.noise import lone_noise as lone_noise  # MOVED
from motewise.sensing.quality.offset import own_levels as own_levels  # MOVED
from motewise.sensing.quality.spike import outliers as beyond_belief  # noqa: F401  # MOVED
