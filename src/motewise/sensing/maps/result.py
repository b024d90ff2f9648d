from motewise.sensing.maps.field import FieldMap as FieldMap  # MOVED
from motewise.sensing.maps.field import MapSettings as MapSettings  # MOVED
