"""The references name every setting and published field, and nothing that the code lacks."""

import importlib
import json
import re

import msgspec
import pytest
from msgspec import inspect

from learners.models.registry import MODELS
from stream.config import Wiring, _File
from stream.decoding.presets import PRESETS
from stream.decoding.settings import InputSettings
from stream.pipelines import KINDS, pipeline_class
from stream.records import Rejection
from tests.docs.manual import PAGES, blocks, first_column, spans, table_rows

KIND_PAGES = {
    "forecast": ["docs/forecast.md"],
    "recommend": ["docs/recommend.md", "docs/recommend-models.md"],
    "risk": ["docs/risk.md", "docs/portfolio.md"],
    "supervised": ["docs/supervised.md"],
}
MODEL_PAGES = {
    "docs/learners.md": "ridge mean last zero",
    "docs/models/linear-and-networks.md": "lasso elastic_net logistic svm rbf network",
    "docs/models/neighbours.md": "knn kernel_regression local_linear",
    "docs/models/trees.md": "tree bagging forest boosting",
    "docs/models/river.md": "river",
}
# `risk` shares these with `forecast`, and links to its page.
CALENDAR = {"hours", "zone", "days", "at", "ratio"}


def structs(schema, apart=()):
    """A schema's structs, nested ones too, except for those documented apart."""
    if isinstance(schema, type):
        schema = inspect.type_info(schema)
    if getattr(schema, "cls", None) in apart:
        return
    if isinstance(schema, inspect.StructType):
        yield schema
    inner = [field.type for field in getattr(schema, "fields", ())] + list(getattr(schema, "types", ()))
    inner += [getattr(schema, name) for name in ("item_type", "value_type", "type") if hasattr(schema, name)]
    for each in inner:
        yield from structs(each, apart)


def fields(schema, apart=()):
    return [field for struct in structs(schema, apart) for field in struct.fields]


def names(schema, apart=()):
    return {field.encode_name for field in fields(schema, apart)}


def named_in(pages):
    code = [span for page in pages for span in spans(page)]
    code += [block.text for block in blocks("toml") if block.page in pages]
    return set(re.findall(r"\w+", " ".join(code)))


SUBJECTS = {
    "sections": ([_File, Wiring], ["docs/service.md", "docs/encodings.md"], ()),
    "input": ([InputSettings], ["docs/mapping.md", "docs/replay.md"], ()),
    **{kind: ([pipeline_class(kind).Settings], KIND_PAGES[kind], (InputSettings, *MODELS.values())) for kind in KINDS},
    **{page: ([MODELS[name] for name in models.split()], [page], ()) for page, models in MODEL_PAGES.items()},
}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_setting_is_on_its_page(subject):
    schemas, pages, apart = SUBJECTS[subject]
    settings = {name for schema in schemas for name in names(schema, apart)}
    assert settings - named_in(pages) - (CALENDAR if subject == "risk" else set()) == set()


@pytest.mark.parametrize("page", PAGES)
def test_settings_tables_name_nothing_that_the_code_lacks(page):
    own = [schemas for schemas, pages, _ in SUBJECTS.values() if page in pages]
    candidates = own or [schemas for schemas, _, _ in SUBJECTS.values()]
    known = {name for schemas in candidates for schema in schemas for name in names(schema)}
    listed = first_column(page, r"(?:Setting|In `\[)[^|]*")
    assert {part for name in listed for part in name.split(".")} - known - {"NAME"} == set()


@pytest.mark.parametrize("subject", SUBJECTS)
def test_plain_defaults_are_those_of_the_code(subject):
    schemas, pages, apart = SUBJECTS[subject]
    every = [field for schema in schemas for field in fields(schema, apart)]
    row = r'^\| `(?:\w+\.)*(\w+)` \| `?([\d.,]*\d|true|false|"[^"]*")`? \|'
    for page in pages:
        for name, text in re.findall(row, "\n".join(table_rows(page, r"Setting[^|]*\| Default")), re.MULTILINE):
            defaults = [field.default for field in every if field.encode_name == name]
            if defaults and None not in defaults:  # None stands for a default that depends on other settings.
                assert json.loads(text.replace(",", "")) in defaults, f"{page}: {name}"


def test_every_model_and_preset_is_listed():
    assert set(" ".join(MODEL_PAGES.values()).split()) == set(MODELS)
    assert set(MODELS) <= named_in(["docs/choosing-a-model.md"])
    assert set(first_column("docs/mapping.md", "Preset")) == set(PRESETS)


@pytest.mark.parametrize("kind", KINDS)
def test_published_fields_match_the_kinds_page(kind):
    module = importlib.import_module(f"stream.pipelines.{kind}.messages")
    messages = [each for each in vars(module).values() if isinstance(each, type) and issubclass(each, msgspec.Struct)]
    published = {name for message in messages for name in names(message)}
    tags = {message.__struct_config__.tag for message in messages if not message.__subclasses__()} - {None}
    assert (published | tags | {"type"}) - named_in(KIND_PAGES[kind]) == set()
    assert {name for page in KIND_PAGES[kind] for name in first_column(page, "(?:Field|Figure)")} <= published


def test_the_fields_of_a_rejection_match():
    assert set(first_column("docs/consuming.md", "Field of a rejection")) == names(Rejection)
