"""The answer of `advise`, as text and for a notebook."""

from collections import defaultdict
from collections.abc import Iterator

from ..analysis.units import duration_ms, listed, percent, time_cell
from ..reports.text.layout import Screen
from ..reports.text.notebook import escaped, html_block, html_list, html_paragraph, html_table
from ..reports.text.rows import Row, Table
from .advice import WAYS, Prediction, RoutineAdvice, ShapeAdvice

_MOST_SHAPES = 6
_NOTICEABLY_AT_ONCE = 1.1
_PAYS = {True: "pays", False: "", None: "left out"}


def _figures(each: RoutineAdvice | ShapeAdvice) -> list[str]:
    times = each.cpu_ms, each.pageable_ms, each.pinned_ms, each.resident_ms
    return [f"{each.calls:,}", percent(each.reused_calls / each.calls), *map(time_cell, times)]


def _rows(prediction: Prediction) -> Iterator[Row]:
    for routine in prediction.routines:
        yield Row(routine.name, _figures(routine))
        for shape in routine.shapes[:_MOST_SHAPES]:
            yield Row(shape.shape, _figures(shape), _PAYS[shape.pays], 1)
        if more := len(routine.shapes[_MOST_SHAPES:]):
            yield Row(f"and {more:,} more", [""] * 6, "", 1, is_aside=True)
    for name, times in (
        ("run, all moved", prediction.predicted_wall_ms),
        ("run, where it pays", prediction.best_wall_ms),
    ):
        yield Row(name, ["", "", *map(time_cell, (prediction.wall_ms, *map(times.get, WAYS)))])


def _remarks(prediction: Prediction) -> Iterator[str]:
    replayed = [each for each in prediction.routines if each.pageable_ms is not None]
    if sizes := [f"{each.name} from {each.pays_from}" for each in replayed if each.pays_from]:
        yield f"Of the replayed sizes, copying at every call pays for {listed(sizes, 10)}."
    if names := [each.name for each in replayed if not any(x.pays for x in each.shapes)]:
        yield f"Copying at every call pays for no replayed size of {listed(names, 10)}."
    for each in replayed:
        if not each.pays_from and each.name not in names:
            yield f"For {each.name} it depends on the shape: some pay, but not the largest."
    yield (
        "Pageable and pinned copy the inputs and the result at every call. Resident is a best case:"
        " nothing is copied, and the host never waits."
    )
    yield (
        f"Starting CUDA, importing {prediction.library} and the one upload of resident data are"
        " left out. A short run may not earn them back."
    )
    yield "Reused: calls whose largest matrix an earlier call had read, unchanged by a spot check."
    yield "A BLAS that is linked statically is not seen, and neither are LAPACK's rarer routines."
    if prediction.calls_at_once >= _NOTICEABLY_AT_ONCE:
        yield (
            f"The calls are shared among about {prediction.calls_at_once:.1f} threads or processes."
            " The predictions take those to run side by side, and to use one GPU in turn."
        )
    left_out = defaultdict(list)
    for routine in prediction.routines:
        for shape in (each for each in routine.shapes if each.left_out):
            time = duration_ms(shape.cpu_ms)
            left_out[shape.left_out].append(f"{routine.name} {shape.shape} ({time})")
    for reason, shapes in left_out.items():
        yield f"Left on the CPU, because {reason}: {listed(shapes)}."


def _title(prediction: Prediction) -> str:
    return f"Offloading to {prediction.gpu} with {prediction.library} {prediction.library_version}"


def _table(prediction: Prediction) -> Table:
    return Table(Row("in all", ["calls", "reused", "on the CPU", *WAYS]), list(_rows(prediction)))


def render_html(prediction: Prediction) -> str:
    return html_block(
        [
            f"<p><b>{escaped(_title(prediction))}</b></p>",
            html_paragraph(prediction.conclusion),
            html_table(_table(prediction)),
            html_list(_remarks(prediction)),
        ]
    )


def render(prediction: Prediction, screen: Screen | None = None) -> str:
    screen = screen or Screen()
    return screen.text(
        [
            screen.paragraph("", "", _title(prediction)),
            screen.paragraph("", prediction.conclusion),
            screen.table(_table(prediction)),
            screen.paragraphs("- ", _remarks(prediction)),
        ]
    )
