"""Where the shipped configuration files lie, and how one builds on another."""

import json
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


def with_config_files(options: Sequence[str]) -> list[str]:
    """Each --config gives its file's path, after one more --config for each `base` that the file builds on."""
    expanded, remaining = [], iter(options)
    for option in remaining:
        name, equals, value = option.partition("=")
        if name in ("--config", "-c") and (value := value if equals else next(remaining, "")):
            files = [value] if value.lstrip().startswith("{") else [*_bases(recipe := find_config(value)), recipe]
            expanded += [f"--config={file}" for file in files]
        else:
            expanded.append(option)
    return expanded


def dataset_options(dataset: str) -> list[str]:
    """For a public data set's name, or a table's path."""
    if Path(data_config(dataset)).is_file() and Path(dataset).name == dataset:
        return [f"--config={data_config(dataset)}"]
    if not Path(dataset).expanduser().is_file():
        raise UserError(
            f"There is no data set or table {dataset}. Name a table's file, or one of: {_stems(CONF / 'data')}."
        )
    own = {"data": {"class_path": "data_modules.own.OwnDataModule", "init_args": {"file": dataset}}}
    return [f"--config={json.dumps(own, ensure_ascii=False)}"]


def find_config(name: str) -> Path:
    """A file of that name, or else the shipped one: vqa/nmn, vqa/nmn.yaml or conf/vqa/nmn.yaml."""
    typed = Path(name).expanduser()
    if typed.exists():
        return typed
    shipped = CONF / f"{name.removeprefix('conf/').removesuffix('.yaml')}.yaml"
    if shipped.is_file():
        return shipped
    others = _stems(typed.parent) or _stems(shipped.parent)
    raise UserError(
        f"There is no config file {name}. " + (f"Choose from: {others}." if others else "Name one such as vqa/default.")
    )


def _stems(folder: Path) -> str:
    return ", ".join(sorted(path.stem for path in folder.glob("*.yaml")))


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
