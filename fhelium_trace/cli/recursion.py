"""A timed call takes two frames, so `run` keeps the recursion limit above what is asked for."""

import sys

_set_real_limit = sys.setrecursionlimit
_GREATEST_LIMIT = 2**31 - 1
# Before Python 3.12, the limit is also all that guards the C stack.
_MOST_ROOM = _GREATEST_LIMIT if sys.version_info >= (3, 12) else 3000
_limit = sys.getrecursionlimit()


def getrecursionlimit() -> int:
    return _limit


def setrecursionlimit(limit: int, /) -> None:
    global _limit
    has_room = 0 < limit < _GREATEST_LIMIT // 2
    _set_real_limit(limit + min(limit, _MOST_ROOM) if has_room else limit)
    _limit = limit


def make_room() -> None:
    setrecursionlimit(sys.getrecursionlimit())
    sys.getrecursionlimit, sys.setrecursionlimit = getrecursionlimit, setrecursionlimit
