# isort: skip_file
from motewise.sensing.fusion.smoother import Bands  # noqa: F401  # MOVED
from motewise.sensing.fusion.smoother import cut_bands  # noqa: F401  # MOVED
from motewise.sensing.fusion.smoother import density  # noqa: F401  # MOVED
from motewise.sensing.fusion.smoother import fill_by_bands as fill_gaps  # noqa: F401  # MOVED
from motewise.sensing.fusion.smoother import mix  # noqa: F401  # MOVED
