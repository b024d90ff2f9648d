"""A trained meta-learner, and its file."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from motewise._runtime.errors import InputError
from motewise.files.archive import load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.sensing.learn_to_sense.gateway import PAPER_FEATURES, RICH_FEATURES
from motewise.sensing.learn_to_sense.samplers import MetaSampler

_KIND, _VERSION = "Learn to Sense policy", 1


@dataclass(frozen=True)
class SamplerPolicy:
    """A meta-learner's network, and the settings that it was trained with.

    >>> from motewise import train_sampler
    >>> train_sampler(devices=30, quick=True, updates=10).policy.settings["devices"]
    30
    """

    sampler: MetaSampler
    settings: dict[str, Any]

    def save(self, path: PathLike) -> None:
        """Write the policy as an `.npz` file."""
        facts = {"min_rho": self.sampler.min_rho, "settings": self.settings}
        arrays = {"hidden": self.sampler.hidden, "output": self.sampler.output}
        save_archive(path, _KIND, _VERSION, facts, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a policy that `save` wrote."""
        facts, arrays = load_archive(path, _KIND, _VERSION)
        damaged = InputError(f"{path} is a damaged {_KIND}; train it again")
        try:
            hidden = np.ascontiguousarray(arrays["hidden"], np.float32)
            output = np.ascontiguousarray(arrays["output"], np.float32)
            min_rho, settings = float(facts["min_rho"]), dict(facts["settings"])
        except (KeyError, TypeError, ValueError):
            raise damaged from None
        # Compiled code does not check bounds, so the shapes are checked here.
        fits = hidden.shape[1:] in ((PAPER_FEATURES + 1,), (RICH_FEATURES + 1,))
        fits = fits and output.shape == (len(hidden) + 1,) and 0 < min_rho < 1
        if not (fits and np.isfinite(hidden).all() and np.isfinite(output).all()):
            raise damaged
        return cls(MetaSampler(hidden, output, min_rho), settings)
