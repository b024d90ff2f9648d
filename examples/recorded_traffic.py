"""Wake the sets of devices that an alarm log recorded. Name the log as `custom.log`."""

import motewise


class Recorded:
    def __init__(self, sets):
        self.sets = sets

    @classmethod
    def create(cls, setup):
        log = motewise.read_alarm_log(setup.options["log"])
        ids = list(setup.network.devices.ids)
        # Tags that are not the sensors' ids stand for the devices in order.
        names = ids if log["tag"].isin(ids).all() else log["tag"].unique()
        devices = log["tag"].map({name: number for number, name in enumerate(names)})
        incidents = (log["time"].diff().dt.total_seconds() >= 1).cumsum()
        return cls([woken.to_numpy() for _, woken in devices.groupby(incidents)])

    def wake(self, alarm, rng):
        return self.sets[rng.integers(len(self.sets))]
