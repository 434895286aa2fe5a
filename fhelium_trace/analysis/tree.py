"""A run's regions under the names and paths that reports show."""

from collections import Counter, defaultdict

from ..data.identities import Label, RegionId, split_version
from ..data.layout import BACKWARD_CUBLAS_MODULE
from ..data.model import RegionData, RunData, merge_regions
from .blas import backward_caller
from .siblings import Path

Keyed = dict[str | None, RegionData]


def _shown_names(labels: set[Label]) -> dict[Label, str]:
    """A name is shown with its module only if functions of several modules have it, and with its
    version only if there is a later one."""
    versions = {label: split_version(label) for label in labels}
    latest = dict(sorted(versions.values()))
    modules = Counter(name for name, module in latest if module not in ("", BACKWARD_CUBLAS_MODULE))
    names = {}
    for label, (own, version) in versions.items():
        name = f"{own.module}.{own.name}" if own.module and modules[own.name] > 1 else own.name
        names[label] = name if version == latest[own] else f"{name} (version {version})"
    return names


def shown_paths(run: RunData) -> dict[RegionId, Path]:
    """The cuBLAS calls of autograd's threads are shown under the region that calls backward()."""
    names = _shown_names({label for identity in run.regions for label in identity.path})
    paths = {identity: tuple(names[x] for x in identity.path) for identity in run.regions}
    if helping := [x for x in paths if x.path[0].module == BACKWARD_CUBLAS_MODULE]:
        caller = backward_caller(run)
        paths |= {each: (*paths.get(caller, ()), *paths[each]) for each in helping if caller}
    return paths


def region_tree(run: RunData, paths: dict[RegionId, Path]) -> dict[Path, Keyed]:
    parts: dict[Path, dict[str | None, list[RegionData]]] = defaultdict(lambda: defaultdict(list))
    for identity, region in run.regions.items():
        if region.was_entered:
            parts[paths[identity]][identity.key].append(region)
    return {
        path: {key: merge_regions(regions) for key, regions in keyed.items()}
        for path, keyed in parts.items()
    }
