"""The families by name. An entry in `FAMILIES` makes one available to every function."""

from typing import Any

from fastlasso._families.base import Family
from fastlasso._families.binomial import Binomial
from fastlasso._families.gaussian import GAUSSIAN
from fastlasso._families.poisson import Poisson
from fastlasso._inputs import options

FAMILIES: dict[str, Family] = {family.name: family for family in (GAUSSIAN, Binomial(), Poisson())}


def get_family(name: Any) -> Family:
    """Return the family for a `family` argument, or for the name that a result stores."""
    return FAMILIES[options.check_choice("family", name, tuple(FAMILIES))]
