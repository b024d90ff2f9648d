from motewise.firmware.sources import measure as measure  # MOVED
