"""Reads the manual's pages: their examples, links and anchors.

A comment on the line above an example, which readers do not see, says how it is run:

    <!-- gpu -->          only with a real GPU
    <!-- file NAME -->    it is saved as NAME, for a later example to run
    <!-- install -->      in a clean clone, with a new virtual environment
    <!-- skip REASON -->  not at all
"""

import re
from collections import Counter
from typing import NamedTuple

from markdown_it import MarkdownIt

_CODE = ("python", "sh", "c")
_OTHER = ("text", "json", "toml", "diff")
_MARK = re.compile(r"<!-- (gpu|install|file \S+|skip .+) -->\n")


class Example(NamedTuple):
    line: int  # that of the opening fence
    language: str
    code: str
    mark: str
    argument: str


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self._tokens = MarkdownIt("commonmark").enable("table").parse(self.text)

    def examples(self):
        """Refuses what would leave an example unrun by mistake."""
        found, mark = [], ""
        for token in self._tokens:
            line = token.map[0] + 1 if token.map else None
            where = f"{self.path.name}:{line}"
            if token.type == "fence" and token.info in _CODE:
                kind, _, argument = mark.partition(" ")
                found.append(Example(line, token.info, token.content, kind, argument))
                mark = ""
            elif mark:
                raise ValueError(f"{where}: the mark above is on no example")
            elif token.type in ("fence", "code_block") and token.info not in _OTHER:
                raise ValueError(f"{where}: the language must be one of {_CODE + _OTHER}")
            elif token.type == "html_block" and token.content.startswith("<!--"):
                if not (match := _MARK.fullmatch(token.content)):
                    raise ValueError(f"{where}: unknown mark")
                mark = match[1]
        return found

    def links(self):
        inline = [child for token in self._tokens for child in token.children or []]
        return [link for each in inline if (link := each.attrGet("href") or each.attrGet("src"))]

    def anchors(self):
        """As GitHub makes them."""
        seen, anchors = Counter(), set()
        for token, title in zip(self._tokens, self._tokens[1:], strict=False):
            if token.type == "heading_open":
                text = "".join(each.content for each in title.children)
                slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
                anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
        return anchors
