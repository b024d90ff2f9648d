"""The conformance check for samplers."""

from motewise._runtime.errors import InputError
from motewise._runtime.plugins import load_class
from motewise.sensing.learn_to_sense.own_samplers import check_conformance


def check_sampler(sampler: object) -> None:
    """Raise `AssertionError`, naming the fault, unless a sampler keeps the contract.

    `sampler` is a class, an instance or `"file.py:Class"`. On small networks with gaps, a flat
    field and a poll budget, it must draw sensors that can be polled, leave the gateway as it is,
    repeat itself from a seed, start each round afresh, and draw the same compiled or not.

    >>> from motewise.sensing.learn_to_sense.samplers import Mixture
    >>> check_sampler(Mixture(rho=0.5))
    """
    loaded = load_class(sampler) if isinstance(sampler, str) else sampler
    try:
        check_conformance(loaded)
    except InputError as fault:
        raise AssertionError(str(fault)) from fault
