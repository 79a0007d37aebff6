"""Where the shipped configuration files lie, and how one builds on another."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from vqa_enrich.errors import UserError

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def default_recipe(task: str) -> str:
    return str(CONF / task / "default.yaml")


def data_config(dataset: str) -> str:
    return str(CONF / "data" / f"{dataset}.yaml")


def with_bases(options: Sequence[str]) -> list[str]:
    """Before each --config whose file names a `base`, one more --config for that."""
    expanded = []
    for option, following in zip(options, [*options[1:], ""], strict=False):
        name, equals, value = option.partition("=")
        if name in ("--config", "-c"):
            expanded += [f"--config={base}" for base in _bases(Path(value if equals else following))]
        expanded.append(option)
    return expanded


def _bases(recipe: Path) -> list[Path]:
    """The outermost first. A base is looked for beside its recipe, and then among the shipped ones."""
    chain = [recipe]
    while base := _base_of(chain[0]):
        found = next((path for folder in (chain[0].parent, CONF) if (path := folder / base).is_file()), None)
        if found is None:
            raise UserError(f"{chain[0]} has the base {base}, which is no file. Name one such as vqa/nmn.yaml.")
        if any(found.samefile(path) for path in chain):
            raise UserError(f"{found} is among its own bases. Remove `base` from {chain[0]}.")
        chain.insert(0, found)
    return chain[:-1]


def _base_of(recipe: Path) -> str | None:
    try:
        return str(yaml.safe_load(recipe.read_bytes())["base"] or "")
    except (OSError, ValueError, yaml.YAMLError, TypeError, KeyError):  # the parser reports a faulty file
        return None
