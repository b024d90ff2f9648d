from motewise.plant.built_in import UNITS as _UNITS  # noqa: F401  # MOVED
from motewise.plant.built_in import built_in_building as built_in_building  # MOVED
