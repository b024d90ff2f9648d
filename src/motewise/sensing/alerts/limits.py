from motewise.sensing.limits.table import SIDES as SIDES  # MOVED
from motewise.sensing.limits.table import Limits as Limits  # MOVED
from motewise.sensing.limits.table import changed_limits as changed_limits  # MOVED
from motewise.sensing.limits.table import limits_of as limits_of  # MOVED
from motewise.sensing.limits.table import require_clear_limits as require_clear_limits  # MOVED
from motewise.sensing.limits.table import with_limits as with_limits  # MOVED
