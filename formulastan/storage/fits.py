"""A fit as one netCDF file, which ArviZ also opens. It holds numbers and text, and no code.

Beside ArviZ's groups, the group `formulastan` has the used columns as variables and everything
else as JSON in its `manifest` attribute. Loading builds the model again from those, with all that
was decided from the data as it was. After the netCDF comes a checksum of it, which is verified
before anything is parsed.
"""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulastan.constraints import Vector
from formulastan.design.levels import labels_of, level_label
from formulastan.design.matrices import read_matrices
from formulastan.errors import DataError, FormulaStanError
from formulastan.files import write_whole
from formulastan.fitting.sampling import Run
from formulastan.parameters import Parameter
from formulastan.posterior.diagnostics import Diagnostics
from formulastan.posterior.draws import Posterior
from formulastan.posterior.labelled import SAMPLE_DIMENSIONS, datasets, storable, variable_name
from formulastan.report.text import priors_table
from formulastan.spec.build import build_spec
from formulastan.spec.formulas import names_in
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
from formulastan.storage.columns import packed, unpacked
from formulastan.storage.migrations import FORMAT_VERSION, migrated

GROUP = "formulastan"
CHECKSUM_MARK = b"\nformulastan sha256 "
CHECKSUM_BYTES = len(CHECKSUM_MARK) + 64


@dataclass(frozen=True)
class Saved:
    formula: str
    options: Options
    settings: dict[str, Any]
    run: Run


def save(saved: Saved, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    run, posterior = saved.run, saved.run.posterior
    spec = posterior.spec
    arrays: dict[str, Any] = {}
    frame, index = spec.table.frame, spec.table.frame.index
    options = asdict(saved.options) | {"family": spec.family_names, "data2": None}
    matrices = {}
    for number, (name, (labels, matrix)) in enumerate(read_matrices(saved.options.data2).items()):
        matrices[name] = {"variable": f"matrix_{number}", "labels": labels}
        arrays[f"matrix_{number}"] = ((f"matrix_{number}_row", f"matrix_{number}_column"), matrix)
    if isinstance(reference := saved.options.reference, Mapping):
        options["reference"] = {name: level_label(each) for name, each in reference.items()}
    elif reference is not None:
        options["reference"] = level_label(reference)
    if isinstance(saved.options.contrasts, Mapping):
        options["contrasts"] = {
            name: coding if isinstance(coding, str) else labelled_rows(coding)
            for name, coding in saved.options.contrasts.items()
        }
    manifest = {
        "formula": saved.formula,
        "options": options,
        "family_was_given": saved.options.family is not None,
        "matrices": matrices,
        "settings": saved.settings,
        "columns": {name: packed(frame[name], arrays) for name in frame},
        "index": [
            packed(index.get_level_values(n).to_series(), arrays) for n in range(index.nlevels)
        ],
        "index_names": list(index.names),
        "dropped_rows": spec.dropped_rows,
        "learned": spec.table.learned,
        "priors": priors_table(spec)["prior"].to_dict(),
        "parameters": [parameter.labels for parameter in posterior.draws],
        "seed": posterior.seed,
        "algorithm": posterior.algorithm,
        "diagnostics": asdict(run.diagnostics),
        "engine": run.engine,
        "edit": run.edit,
    }
    attributes = {
        "format_version": FORMAT_VERSION,
        "library_version": version("formulastan"),
        "manifest": json.dumps(
            manifest, default=lambda v: v.item() if isinstance(v, np.generic) else str(v)
        ),
        "stan_code": storable(run.code),
    }
    content = io.BytesIO()
    groups = datasets(posterior) | {GROUP: xr.Dataset(arrays, attrs=attributes)}
    for name, dataset in groups.items():  # a DataTree would put the coordinates last
        mode: Any = "w" if name == "posterior" else "a"
        dataset.to_netcdf(content, mode, group=name, engine="h5netcdf")
    # Through Python's own file, as HDF5 can crash the process when a write fails.
    write_whole(path, "The fit", content.getbuffer(), checksum(content.getbuffer()))


def labelled_rows(matrix: pd.DataFrame) -> dict[str, Any]:
    labels = {"index": labels_of(matrix.index), "columns": labels_of(matrix.columns)}
    return labels | {"data": matrix.to_numpy(float).tolist()}


def checksum(content: memoryview) -> bytes:
    return CHECKSUM_MARK + hashlib.sha256(content).hexdigest().encode()


@dataclass(frozen=True)
class Group:
    attributes: dict[str, Any]
    arrays: dict[str, Any]


def read_groups(content: bytes) -> dict[str, Group]:
    """Through h5py alone, as xarray takes milliseconds for each variable."""
    import h5py

    def values(dataset: Any) -> Any:
        return dataset[()].astype(bool) if dataset.attrs.get("dtype") == "bool" else dataset[()]

    # From memory, as HDF5 would lock the file, which some network disks refuse.
    with h5py.File(io.BytesIO(content)) as file:
        return {
            name: Group(dict(group.attrs), {key: values(each) for key, each in group.items()})
            for name, group in file.items()
            if isinstance(group, h5py.Group)
        }


def load(path: str | os.PathLike[str]) -> Saved:
    if not Path(path).is_file():
        raise DataError(f"There is no file {path}. Check the path.")
    try:
        content = Path(path).read_bytes()
        has_checksum = content[-CHECKSUM_BYTES:].startswith(CHECKSUM_MARK)
        if has_checksum and not content.endswith(checksum(memoryview(content)[:-CHECKSUM_BYTES])):
            raise ValueError("its checksum does not match")
        groups = read_groups(content)
    except Exception as error:  # HDF5 reports damage in many ways
        raise DataError(
            f"{path} is not a saved fit, or is cut short or damaged ({error})."
        ) from None
    if GROUP not in groups or "format_version" not in groups[GROUP].attributes:
        raise DataError(f"{path} is a netCDF file, but Fit.save did not write it. Try ArviZ on it.")
    if (found := np.ravel(groups[GROUP].attributes["format_version"])[0]) not in range(
        1, FORMAT_VERSION + 1
    ):
        raise DataError(
            f"{path} has format version {found}, and this formulastan reads up to "
            f"{FORMAT_VERSION}. Upgrade formulastan."
        )
    if found > 1 and not has_checksum:
        raise DataError(
            f"{path} is cut short, damaged, or was rewritten by another program: its checksum is "
            "missing. Use another copy, or refit."
        )
    try:
        return restored(groups, int(found))
    except (FormulaStanError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged: {error!r}. Use another copy, or refit.") from None


def restored(groups: dict[str, Group], format_version: int) -> Saved:
    own, attributes = groups[GROUP].arrays, groups[GROUP].attributes
    manifest = migrated(json.loads(attributes["manifest"]), format_version)
    levels = [unpacked(about, own) for about in manifest["index"]]
    index = (
        pd.MultiIndex.from_arrays(levels)
        if len(levels) > 1
        else pd.Index(levels[0], tupleize_cols=False)
    )
    columns = {name: unpacked(about, own) for name, about in manifest["columns"].items()}
    frame = pd.DataFrame(columns).set_axis(index.set_names(manifest["index_names"]))
    matrices = {
        name: pd.DataFrame(own[about["variable"]], about["labels"], about["labels"])
        for name, about in manifest["matrices"].items()
    }
    options = Options(**manifest["options"] | {"data2": matrices or None})
    if isinstance(options.contrasts, Mapping):
        codings = options.contrasts.items()
        contrasts = {k: v if isinstance(v, str) else pd.DataFrame(**v) for k, v in codings}
        options = replace(options, contrasts=contrasts)
    formula = manifest["formula"]
    spec = build_spec(formula, frame, options, manifest["learned"], names_in(formula))
    object.__setattr__(spec, "dropped_rows", manifest["dropped_rows"])
    draws = restored_draws(spec, manifest, groups["posterior"].arrays)
    found = groups["sample_stats"].arrays
    statistics = {name: found[name].ravel() for name in found if name not in SAMPLE_DIMENSIONS}
    chains = len(found["chain"])
    posterior = Posterior(
        spec, draws, chains, int(manifest["seed"]), statistics, manifest["algorithm"]
    )
    found = manifest["diagnostics"]
    diagnostics = Diagnostics(**found | {key: tuple(found[key]) for key in ("problems", "swayed")})
    run = Run(posterior, diagnostics, attributes["stan_code"], manifest["engine"], manifest["edit"])
    options = options if manifest["family_was_given"] else replace(options, family=None)
    return Saved(formula, options, manifest["settings"], run)


def restored_draws(
    spec: ModelSpec, manifest: dict[str, Any], variables: Any
) -> dict[Parameter, Any]:
    known = {frozenset(parameter.labels): parameter for parameter in spec.parameters}
    draws = {}
    for labels in map(tuple, manifest["parameters"]):
        parameter = known.get(frozenset(labels)) or Parameter("added", "", Vector, labels)
        stored = (variables[variable_name(label)] for label in parameter.labels)
        values = [np.moveaxis(each, (0, 1), (-2, -1)) for each in stored]
        draws[parameter] = np.ascontiguousarray(values).reshape(*parameter.shape, -1)
    if manifest["edit"] is None and draws.keys() != set(spec.parameters):
        raise ValueError("its draws are not those of its model")
    return draws
