"""Links, wording, and the commands that are only named."""

import re
import shlex
import tomllib

import pytest
import typer

from stream.cli.main import app
from tests.docs.manual import PAGES, ROOT, blocks, commands, prose, spans

UNWANTED = (
    r"/work/|/tmp/|/home/|/root/|\.\./shared|\bshared\s+(machine|\S+-core|AMD)|\bissue\s+#?\d|\bTODO\b|\bthe lead\b"
)
COMMAND = typer.main.get_command(app)


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def target_of(page, link):
    name = link.partition("#")[0]
    return ((ROOT / page).parent / name).resolve() if name else ROOT / page


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for link in links(page):
        target, anchor = target_of(page, link), link.partition("#")[2]
        assert target.exists(), link
        if anchor:
            assert anchor in anchors(str(target.relative_to(ROOT))), link


def test_every_page_is_linked_from_another():
    linked = {target_of(page, link) for page in PAGES for link in links(page) if not link.startswith("#")}
    assert [page for page in PAGES if ROOT / page not in linked and page != "README.md"] == []


@pytest.mark.parametrize("page", PAGES)
def test_a_page_speaks_only_of_the_project(page):
    assert [match[0] for match in re.finditer(UNWANTED, PAGES[page])] == []


def test_no_code_block_escapes_the_tests_by_its_language():
    assert {block.language for block in blocks()} <= {"sh", "toml", "python", "pycon", "text", ""}
    unmarked = [block for block in blocks("", "text") if re.search(r"^(driftline|make) ", block.text, re.MULTILINE)]
    assert unmarked == []


@pytest.mark.parametrize("page", PAGES)
def test_inline_commands_and_their_options_exist(page):
    for span in spans(page):
        if not re.match(r"(driftline|state) [a-z]", span):
            continue
        command, words = COMMAND, span.removeprefix("driftline ").split()
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, span
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert set(re.findall(r"--[\w-]+", span)) <= options | {"--help"}, span


def test_named_targets_modules_and_files_exist():
    rules = re.findall(r"^([\w./ -]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    targets, missing = " ".join(rules).split(), []
    for text in [*commands(), *(span for page in PAGES for span in spans(page))]:
        if text.startswith("make "):
            missing += [word for word in shlex.split(text)[1:] if "=" not in word and word not in targets]
        for module in re.findall(r"python -m ((?:benchmarks|deploy|tests|stream)[\w.]*)", text):
            path = ROOT / module.replace(".", "/")
            if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists()):
                missing.append(module)
        for name in re.findall(r"(?<![\w/.-])(?:benchmarks|deploy|learners|state|stream|tests)/[\w./-]*", text):
            if "NAME" not in name and not (ROOT / name).exists():
                missing.append(name)
    assert missing == []


def test_the_release_has_its_licence_and_changelog():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (ROOT / "LICENSE").read_text().startswith(f"{project['license']} License")
    assert f"\n## {project['version']}\n" in PAGES["CHANGELOG.md"]
