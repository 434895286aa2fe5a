"""Ways to damage a snapshot file or a live store. `draw` is a `random.Random`."""

import contextlib
import io
import json
import math
import resource
import struct
import zipfile

import psutil

from fhelium_trace.data.cells import CELL_HEADER
from fhelium_trace.data.layout import CELL_BYTES, PAYLOAD_BYTES, Kind

SPARE_MEMORY_BYTES = 512 << 20
EDGES = [0, 1, -1, 2, 63, 255, 65535, 2**31, 2**32 - 1, 2**53, 2**62, 2**63 - 1, -(2**63)]
FRACTIONS = [0.5, -0.5, 5e-324, 1e-300, 1e-30, 1e-9, 1e14, 1e29, 1e99, 1e249, 1.7e308, -1e99]
INFINITE = "an infinite number"  # stands for 1e999, which Python reads but does not write
NUMBERS = [*EDGES, *FRACTIONS, 2**64, 2**127, 10**400, INFINITE]
TEXTS = ["", "x", "7", "\udc80\0\n", "0001-01-01T00:00:00", "9999-12-31T23:59:59-23:00"]
OTHERS = [None, True, [], {}, [[]], [None], {"x": None}, json.loads("[" * 600 + "]" * 600)]
WORDS = [
    *(struct.pack("<q", value) for value in EDGES),
    *(struct.pack("<d", value) for value in [*EDGES, *FRACTIONS, math.inf, math.nan]),
]


@contextlib.contextmanager
def little_memory():
    """For reading a damaged file: one that asks for too much gets a MemoryError."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    most = psutil.Process().memory_info().vms + SPARE_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def flip_bits(draw, content):
    """Half of the time beside a byte that is in use: most of a store is zeros."""
    changed = bytearray(content)
    for _ in range(draw.choice([1, 1, 4, 30]) if content else 0):
        places = [draw.randrange(len(content)) for _ in range(draw.choice([1, 50]))]
        at = next((at for at in places if content[at]), places[0])
        changed[at ^ draw.randrange(8) if at | 7 < len(content) else at] ^= 1 << draw.randrange(8)
    return bytes(changed)


def truncate(draw, content):
    return content[: draw.randint(0, len(content))]


def splice(draw, content):
    """A piece is lost, repeated or zeroed."""
    start, size = draw.randint(0, len(content)), draw.choice([1, 2, 8, 16, 60, CELL_BYTES])
    start -= start % size
    piece = content[start : start + size]
    middle = draw.choice([b"", piece * 2, bytes(len(piece))])
    return content[:start] + middle + content[start + size :]


def plant_words(draw, content):
    """Extreme integers and doubles, mostly in place of others."""
    changed = bytearray(content)
    for _ in range(draw.choice([1, 1, 3]) if content else 0):
        places = [draw.randrange(0, len(content), 8) for _ in range(draw.choice([1, 20, 20]))]
        at = next((at for at in places if any(content[at : at + 8])), places[0])
        changed[at : at + 8] = draw.choice(WORDS)
    return bytes(changed[: len(content)])


def change_json(draw, text):
    """One value is replaced, removed or repeated. Every field is as likely as any other."""
    document, fields = json.loads(text), {}

    def walk(holder, field):
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            name = (*field, key if isinstance(key, str) or "tables" in field[-2:-1] else "")
            fields.setdefault(name, []).append((holder, key))
            if isinstance(value, dict | list):
                walk(value, name)

    walk(document, ())
    holder, key = draw.choice(draw.choice(list(fields.values())))
    chance, alike = draw.random(), TEXTS if isinstance(holder[key], str) else NUMBERS
    if chance < 0.1:
        del holder[key]
    elif chance < 0.2 and isinstance(holder, list):
        holder.insert(key, holder[key])
    else:
        holder[key] = draw.choice(alike if chance < 0.7 else [*NUMBERS, *TEXTS, *OTHERS * 3])
    return json.dumps(document).replace(f'"{INFINITE}"', "1e999").encode()


BYTE_MUTATIONS = (flip_bits, plant_words, splice, truncate)


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def change_manifest(draw, content):
    members = members_of(content)
    name = draw.choice(["manifest.json", *(each for each in members if each.endswith(".json"))])
    return zipped({**members, name: change_json(draw, members[name])})


def change_member(draw, content):
    members = members_of(content)
    name = draw.choice(list(members))
    member = members.pop(name)
    if name.startswith("counts.") and draw.random() < 0.5:  # only the widest can hold an extreme
        width = int(name[len("counts.u") :]) // 8
        counts = (member[at : at + width] for at in range(0, len(member), width))
        name, member = "counts.i64", b"".join(count.ljust(8, b"\0") for count in counts)
    if draw.random() < 0.95:
        members[name] = draw.choice([*BYTE_MUTATIONS, plant_words])(draw, member)
    return zipped(members)


def cells_of(store):
    return [store[at : at + CELL_BYTES] for at in range(0, len(store), CELL_BYTES)]


def change_cell(draw, store):
    """Every kind of cell is as likely as any other, however few there are of it."""
    header, *cells = cells_of(store)
    kinds = [CELL_HEADER.unpack_from(cell)[3] for cell in cells]
    kind = draw.choice(sorted(set(kinds)))
    at = draw.choice([at for at, each in enumerate(kinds) if each == kind])
    head, payload = cells[at][: CELL_HEADER.size], cells[at][CELL_HEADER.size :]
    if draw.random() < 0.25:
        fields, field = list(CELL_HEADER.unpack(head)), draw.randrange(4)
        fields[field] = draw.choice([*range(max(kinds) + 2), 255])
        cells[at] = CELL_HEADER.pack(*fields) + payload
    else:
        cells[at] = head + draw.choice([flip_bits, plant_words])(draw, payload)
    return b"".join([header, *cells])


def change_description(draw, store):
    """Appends a newer version of what describes the process or a region."""
    texts = {}
    for cell in cells_of(store)[1:]:
        owner, part, _, kind = CELL_HEADER.unpack_from(cell)
        if kind == Kind.TEXT:
            texts[owner] = (texts[owner] if part else b"") + cell[CELL_HEADER.size :].rstrip(b"\0")
    owner = draw.choice([0, draw.choice(list(texts))])
    text = change_json(draw, texts[owner])
    for part, at in enumerate(range(0, len(text), PAYLOAD_BYTES)):
        store += CELL_HEADER.pack(owner, part, 0, Kind.TEXT)
        store += text[at : at + PAYLOAD_BYTES].ljust(PAYLOAD_BYTES, b"\0")
    return store


def tear(draw, earlier, later):
    """Pages, cells, half cells or words from two moments, as a reader or a crash may mix them."""
    earlier = earlier.ljust(len(later), b"\0")
    size = draw.choice([4096, CELL_BYTES, CELL_BYTES // 2, 8])
    share, torn = draw.choice([0.02, 0.5, 0.98]), bytearray(later)
    for at in range(0, len(later), size):
        if draw.random() < share:
            torn[at : at + size] = earlier[at : at + size]
    return bytes(torn)
