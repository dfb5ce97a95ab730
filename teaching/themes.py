"""Realistic names for simulated candidates and responses, grouped by theme."""

import math
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from stepaway.engine.families import Family
from stepaway.engine.trace.dataset import Dataset


@cache
def load_themes() -> dict[str, Any]:
    """Return the contents of themes.toml, by theme name."""
    return tomllib.loads(Path(__file__).with_name("themes.toml").read_text("utf-8"))


def make_themed_names(theme: str, dataset: Dataset, seed: int) -> tuple[list[str], str]:
    """Return names from `theme` for the terms of `dataset`, and a name for its response."""
    term_names = sample_theme_names(theme, len(dataset.terms), seed)
    return term_names, get_theme_response_name(theme, dataset.family)


def sample_theme_names(theme: str, count: int, seed: int) -> list[str]:
    """Return `count` distinct names in random order, adding lags such as "t-1" if needed."""
    base_names = load_themes()[theme]["names"]
    lag_count = math.ceil(count / len(base_names))
    names = [f"{name} t-{lag}" if lag else name for lag in range(lag_count) for name in base_names]
    return [names[i] for i in np.random.default_rng(seed).permutation(len(names))[:count]]


def get_theme_response_name(theme: str, family: Family) -> str:
    """Return the name that `theme` gives to a response of `family`."""
    return str(load_themes()[theme][family.labels.theme_key])
