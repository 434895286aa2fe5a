"""Names as people read them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# Kernels that only run the operation in their template arguments, and the words there to pass over.
_LAUNCHERS = re.compile(r"(\w*elementwise_kernel\w*|reduce_kernel|Kernel2?|\w*apply_kernel)$")
_PLUMBING = re.compile(
    r"gpu_kernel|TensorIterator|TensorList|ReduceOp|[AB]?(Un|Bin)aryFunctor|func_wrapper"
)


def printable(text: str) -> str:
    """The user's text, with nothing left in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def full_name(path: Sequence[str], key: str | None) -> str:
    return " > ".join(path) + ("" if key is None else f" [{key}]")


def short_function(name: str) -> str:
    """A library's function, by its package and its own name."""
    package, _, rest = name.partition(".")
    return f"{package} {rest.rpartition('.')[2]}".rstrip()


def _outside_brackets(text: str) -> str:
    depth, kept = 0, ""
    for character in text:
        depth += character in "<("
        kept += character if depth == 0 else ""
        depth -= character in ">)"
    return kept


def kernel_name(name: str, width: int = 60) -> str:
    """The few words of a C++ name that tell what the kernel does."""
    name = printable(name).replace("(anonymous namespace)::", "")
    *spaces, bare = (_outside_brackets(name).split() or [name])[-1].split("::")
    if "<" not in name and "(" not in name:
        bare = name
    elif _LAUNCHERS.match(bare):
        words = re.findall(r"\b[A-Za-z_]\w{6,}\b(?!::)", name.partition(bare)[2])
        bare = next((each for each in words if not _PLUMBING.match(each)), bare)
    elif bare.lower() == "kernel" and spaces:
        bare = f"{spaces[-1]}::{bare}"
    return bare if len(bare) <= width else bare[: width - 3] + "..."


def _differences(words: dict[str, list[str]]) -> dict[str, list[str]]:
    """For each name, the words at which it parts from the others, or else a number."""
    found: dict[str, list[str]] = {name: [] for name in words}
    groups = [(list(words), 0)]
    while groups:
        names, at = groups.pop()
        parts = defaultdict(list)
        for name in names:
            parts["".join(words[name][at : at + 1])].append(name)
        for word, alike in parts.items():
            for number, name in enumerate(alike, 1):
                found[name] += [word] if word and len(parts) > 1 else []
                found[name] += [f"#{number}"] if not word and alike[1:] else []
            groups += [(alike, at + 1)] if word and alike[1:] else []
    return found


def kernel_names(names: Iterable[str]) -> dict[str, str]:
    """Their short names. Those that would be the same get the words that tell them apart."""
    namesakes: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name in sorted(set(names)):
        words = re.findall(r"\w+" if "(" in name else r"[^\W_]+", name)
        namesakes[kernel_name(name)][name] = words
    return {
        name: f"{short} ({', '.join(words)})" if words else short
        for short, alike in namesakes.items()
        for name, words in _differences(alike).items()
    }
