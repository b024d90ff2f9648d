"""Successive interference cancellation: decode the strongest frame, take it away, and go on."""

from typing import NamedTuple


class Cancelling(NamedTuple):
    ratio: float  # by which a frame must pass all that is left
    sensitivity: float  # mW
    residue: float  # the share of a decoded frame's power that stays as interference

    @classmethod
    def create(cls, radio):
        return cls(10 ** (radio.capture_db / 10), 10 ** (radio.sensitivity_dbm / 10), 0.01)

    def decode(self, powers, decoded):
        left = powers.sum()
        for _ in range(len(powers)):
            best = -1
            for frame in range(len(powers)):
                if not decoded[frame] and (best < 0 or powers[frame] > powers[best]):
                    best = frame
            if powers[best] < self.sensitivity + self.ratio * (left - powers[best]):
                return
            decoded[best] = True
            left -= (1 - self.residue) * powers[best]
