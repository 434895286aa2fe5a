"""What the tests of the HTML report share: ways to read the page, and a large run."""

import os
import shutil

from paths import DATA, ROOT

import fhelium_trace as ft

_DETOUR_WRITTEN = 1799068975  # the time in the run's stamp of that file


def names(page):
    return page.locator("#tree .name").all_text_contents()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def headings(page):
    return page.locator("#tree > thead th").all_text_contents()


def column(page, heading):
    cells = f"#tree tr.region > td:nth-child({headings(page).index(heading) + 1})"
    return page.locator(cells).all_text_contents()


def heaviest_lines(page):
    """For each row, its figures and causes by their headings."""
    return page.locator("#profile tbody tr").evaluate_all(
        """(rows) => Object.fromEntries(rows.map((row) => [
            row.querySelector("button").textContent,
            Object.fromEntries([...row.cells].map(
                (cell) => [cell.dataset.heading, cell.textContent.replaceAll("\\u00a0", " ")])),
        ]))"""
    )


def frames(page):
    return page.locator(".frames button").evaluate_all("(all) => all.map((x) => x.ariaLabel)")


def detour():
    """A real run of examples/detour.py on an H200. Its source is put in the working directory."""
    os.utime(shutil.copy(ROOT / "examples" / "detour.py", "detour.py"), (_DETOUR_WRITTEN,) * 2)
    return ft.load(DATA / "detour.ftrace")


def large_model(machine):
    """501 regions with long names. One call of one key of block 7's projection 4 is slow."""
    for step in range(3):
        with ft.timed_region("train"):
            for block in range(10):
                with ft.timed_region(f"model.language_model.encoder.transformer_blocks.{block}"):
                    for layer in range(7):
                        with ft.timed_region(
                            f"LatentAttentionWithRotary.forward_projection_{layer}"
                        ):
                            for size in range(6):
                                key = f"batch=32,heads=16,dtype=bfloat16,seq={128 << size}"
                                is_slow = (step, block, layer, size) == (1, 7, 4, 3)
                                with ft.timed_region("scaled_dot_product_attention", key=key):
                                    machine.cpu(60 if is_slow else 4 if block < 6 else 1)
    return ft.snapshot()
