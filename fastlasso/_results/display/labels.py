"""The names and titles that text tables and plots share."""

from typing import Any

from fastlasso._families.registry import get_family
from fastlasso._results.base import Model
from fastlasso._results.display.text import format_assignments
from fastlasso._results.path import Selection

_MAX_NAME_WIDTH = 32


def format_name(name: Any, width: int = _MAX_NAME_WIDTH) -> str:
    """Return `name` with control characters escaped. If it exceeds `width`, "..." replaces its middle."""
    text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(name))
    half_width = (width - 3) // 2
    return text if len(text) <= width else f"{text[:half_width]}...{text[-half_width:]}"


def format_title(model: Model) -> str:
    """Return the method and its settings, such as "binomial elastic net, l1_ratio = 0.5"."""
    family = "" if get_family(model.family).is_least_squares or model.family in model.method else f"{model.family} "
    settings = {"l1_ratio": None if model.l1_ratio == 1 else model.l1_ratio, "gamma": model.gamma}
    return ", ".join([family + model.method, *format_assignments(settings)])


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_criterion(selection: Selection) -> str:
    """Return the name of the errors, such as "bic" or "mse over 10 folds"."""
    name = format_name(selection.criterion)
    if selection.fold_errors is None:
        return name
    return f"{name} over {format_count(len(selection.fold_errors), 'fold')}"
