"""Gives each region its place in the tree. The recorder asks once and caches the answer."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from ..runtime import thresholds
from ..runtime.alerts import warn_once
from . import backend
from .api.options import Spec

if TYPE_CHECKING:
    from ._native import Node, Store

Path = tuple[tuple[str, str], ...]
OVERFLOW: Path = (("(other regions)", ""),)


class Place(NamedTuple):
    """The regions that have one path: one for each key."""

    path: Path
    children: dict[Any, "Node"]
    nodes: dict[str | None, "Node"]


class Tree:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._root = Place((), store.children, {})
        self._places: dict[Path, Place] = {}
        self._regions = 0

    def find(self, parent: Place | None, spec: Spec, key: str | None, ident: Any) -> "Node":
        parent = parent or self._root
        label = (spec.name, spec.module)
        if label in parent.path:  # recursion
            path = parent.path[: parent.path.index(label) + 1]
        else:
            path = (*parent.path, label)
        is_new = path not in self._places or key not in self._places[path].nodes
        if is_new and (excess := self._excess(path, key)):
            warn_once(
                "limit",
                f"{spec.name[:60]!r} is over the limit of {excess}. It and any more like it are"
                f" counted as {OVERFLOW[0][0]!r}. Is a name or a key built in a loop?",
            )
            return self._node(OVERFLOW, None)  # not cached: the cache would grow instead
        node = parent.children[ident] = self._node(path, key)
        return node

    def _excess(self, path: Path, key: str | None) -> str | None:
        if self._regions >= thresholds.MOST_REGIONS:
            return f"{thresholds.MOST_REGIONS:,} regions"
        if len(path) > thresholds.GREATEST_DEPTH:
            return f"{thresholds.GREATEST_DEPTH} nested regions"
        if max(len(path[-1][0]), len(key or "")) > thresholds.LONGEST_NAME:
            return f"{thresholds.LONGEST_NAME:,} characters in a name or key"
        return None

    def _node(self, path: Path, key: str | None) -> "Node":
        place = self._places.setdefault(path, Place(path, {}, {}))
        if key not in place.nodes:
            self._regions += 1
            self._store.add_text(self._regions, json.dumps({"path": path, "key": key}).encode())
            place.nodes[key] = backend.core.Node(self._store, self._regions, place.children, place)
        return place.nodes[key]

    def holds(self, place: Place) -> bool:
        return self._places.get(place.path) is place

    def dissolve(self) -> None:
        """Break the cycles between nodes and places, once the recorder has left this store."""
        for place in (self._root, *self._places.values()):
            place.children.clear()
            place.nodes.clear()
