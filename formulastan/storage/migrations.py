"""Each step takes a manifest to the next format version, and keeps what the fit meant."""

from collections.abc import Callable
from typing import Any

from formulastan.design.factors import ANY_FLOAT_LEVELS
from formulastan.families.ordinal import FILLS_GAPS
from formulastan.observations.autoregression import TIME_STEP
from formulastan.spec.defaults import PLAIN_SCALES

Manifest = dict[str, Any]


def from_version_1(manifest: Manifest) -> Manifest:
    """It took for granted what is now decided from the data, and stored.

    Its default priors are stored, with those of group effects at zero. A curve with no
    refinements has the basis that it had.
    """
    step = {"size": 1.0, "unit": "number", "is_regular": True}
    decided = {PLAIN_SCALES: True, ANY_FLOAT_LEVELS: True, FILLS_GAPS: False, TIME_STEP: step}
    return manifest | {
        "learned": manifest["learned"] | decided,
        "family_was_given": True,
        "engine": manifest["settings"]["engine"],
        "diagnostics": manifest["diagnostics"] | {"swayed": []},
    }


MIGRATIONS: dict[int, Callable[[Manifest], Manifest]] = {1: from_version_1}
FORMAT_VERSION = max(MIGRATIONS) + 1


def migrated(manifest: Manifest, version: int) -> Manifest:
    for step in range(version, FORMAT_VERSION):
        manifest = MIGRATIONS[step](manifest)
    return manifest
