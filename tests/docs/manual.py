"""The manual, taken apart: pages, code blocks, commands and tables."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
EXAMPLES = sorted((ROOT / "examples").iterdir())
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page}: {self.text.splitlines()[0][:70]}"


def blocks(*languages):
    """The code blocks in these languages, or in any."""
    found = [Block(page, *match) for page, text in PAGES.items() for match in _FENCE.findall(text)]
    return [block for block in found if not languages or block.language in languages]


def prose(page):
    return _FENCE.sub("", PAGES[page])


def spans(page):
    """The page's inline code."""
    return re.findall(r"`([^`]+)`", prose(page).replace("\n", " "))


def commands():
    """Each distinct command in a shell block or in an example's comments, without its own comment or final `&`."""
    lines = [line for block in blocks("sh") for line in block.text.replace("\\\n", " ").splitlines()]
    for example in EXAMPLES:
        lines += re.findall(r"^#.*?\s((?:driftline|pip|python) .*)", example.read_text(), re.MULTILINE)
    bare = (" ".join(re.sub(r"(^|\s)#.*", "", line).split()).removesuffix(" &") for line in lines)
    return list(dict.fromkeys(filter(None, bare)))


def table_rows(page, title):
    """The rows of each table whose first titles match."""
    tables = re.findall(rf"^\| {title} \|.*\n\|[-:|]+\n((?:\|.*\n)+)", prose(page), re.MULTILINE)
    return "".join(tables).splitlines()


def first_column(page, title):
    """The inline code in those rows' first cells."""
    cells = [row.split("|")[1] for row in table_rows(page, title)]
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]
