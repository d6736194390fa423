"""docs/config.md, from the schemas: `python -m komatrain.configs.reference > docs/config.md`."""

from collections.abc import Iterator
from dataclasses import MISSING
from typing import Any

from komatrain.configs.loading import keys_of, load_config, settings_of
from komatrain.configs.schema import DetectorConfig, RankerConfig, RunConfig
from komatrain.configs.sweep import SweepConfig

_INTRO = """# Config keys

Give any of these as `KEY=VALUE`, or in a recipe. `null` unsets a key. "Default" is what a recipe gets if it has no
`base`. This page is generated from the schema by `python -m komatrain.configs.reference`.
"""


def _shown(value: Any) -> str:
    if value and isinstance(value, list):
        return f"`[{', '.join(value)}]`"
    return "" if value in (None, "", MISSING, []) else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _section(title: str, schema: type, recipes: tuple[str, ...] = ()) -> Iterator[str]:
    values = [settings_of(load_config(recipe)) for recipe in recipes]
    common = dict(keys_of(RunConfig)) if schema is not RunConfig else {}
    yield f"\n## {title}\n"
    yield "| " + " | ".join(["Key", "Default", *(f"`{recipe}`" for recipe in recipes), "Meaning"]) + " |"
    yield "|---" * (3 + len(recipes)) + "|"
    for name, field in keys_of(schema):
        if name not in common:
            choices = f" One of {', '.join(field.metadata['choices'])}." if field.metadata["choices"] else ""
            cells = [f"`{name}`", _shown(field.default), *(_shown(own[name]) for own in values)]
            yield "| " + " | ".join([*cells, field.metadata["help"] + choices]) + " |"


def reference() -> str:
    sections = [
        *_section("Every run", RunConfig),
        *_section("Detectors", DetectorConfig, ("text", "panel")),
        *_section("The ranker", RankerConfig, ("order",)),
        *_section("Sweeps", SweepConfig),
    ]
    return _INTRO + "\n".join(sections) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
