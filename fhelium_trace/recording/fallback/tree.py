"""The tree of regions, as in native/core/tree.c. Needs `state.lock`."""

import json
from typing import Any, NamedTuple

from ...runtime import thresholds
from ..api.options import Spec
from .budget import CallRate
from .region_stats import Stats
from .store import Cells

Path = tuple[tuple[str, str], ...]
_OVERFLOW: Path = ((thresholds.OVERFLOW_NAME, ""),)


class Place(NamedTuple):
    """The regions that have one path: one for each key."""

    path: Path
    children: dict[Any, "Node"]  # a cache of `find`, by the spec's ident and any key
    nodes: dict[str | None, "Node"]


class Node:
    """One region."""

    def __init__(self, place: Place, stats: Stats) -> None:
        self.place, self.stats = place, stats
        self.rate = CallRate()
        self.entries = self.exits = 0


class Tree:
    def __init__(self, process: Stats, most_regions: int) -> None:
        self._process, self._most_regions = process, most_regions
        self._root = Place((), {}, {})
        self._places: dict[Path, Place] = {}
        self._regions = 0
        self._is_adding = False

    def find(self, above: Node | None, spec: Spec, key: str | None) -> tuple[Node | None, str]:
        """The region for a call, and the limit that the call is over, if any."""
        parent = self._root if above is None else above.place
        ident = spec.ident if key is None else (spec.ident, key)
        if (node := parent.children.get(ident)) is not None or self._is_adding:
            return node, ""
        self._is_adding = True  # json.dumps may itself be timed
        try:
            label = (spec.name, spec.module)
            if label in parent.path:  # recursion
                path = parent.path[: parent.path.index(label) + 1]
            else:
                path = (*parent.path, label)
            is_new = path not in self._places or key not in self._places[path].nodes
            if is_new and (limit := self._exceeded_limit(path, key)):
                return self._node(_OVERFLOW, None), limit  # not cached: the cache would grow
            node = parent.children[ident] = self._node(path, key)
            return node, ""
        finally:
            self._is_adding = False

    def _exceeded_limit(self, path: Path, key: str | None) -> str:
        if self._regions >= self._most_regions:
            return "regions"
        if len(path) > thresholds.GREATEST_DEPTH:
            return "depth"
        return "name" if max(len(path[-1][0]), len(key or "")) > thresholds.LONGEST_NAME else ""

    def _node(self, path: Path, key: str | None) -> Node:
        place = self._places.setdefault(path, Place(path, {}, {}))
        if key not in place.nodes:
            self._regions += 1
            cells: Cells = self._process.cells
            cells.add_text(self._regions, json.dumps({"path": path, "key": key}).encode())
            place.nodes[key] = Node(place, Stats(cells, self._regions, self._process.latest))
        return place.nodes[key]

    def dissolve(self) -> None:
        """Break the cycles between nodes and places, so that the store is freed at once."""
        for place in (self._root, *self._places.values()):
            place.children.clear()
            place.nodes.clear()
