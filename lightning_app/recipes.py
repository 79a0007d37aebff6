"""Where the shipped configuration files lie, and how one builds on another."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqa_enrich.errors import UserError

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
TRAINER_DEFAULTS = CONF / "trainer" / "default.yaml"


def default_recipe(task: str) -> str:
    return str(CONF / task / "default.yaml")


def data_config(dataset: str) -> str:
    return str(CONF / "data" / f"{dataset}.yaml")


def dataset_names() -> list[str]:
    return sorted(path.stem for path in (CONF / "data").glob("*.yaml"))


def inline_config(settings: dict[str, Any]) -> str:
    """As an option. The parser reads it as YAML, which would split an escaped emoji in two."""
    return f"--config={json.dumps(settings, ensure_ascii=False)}"


def read_config(config: str | Path) -> dict[str, Any]:
    """A file's settings, or those of a mapping on the command line. The parser reports a faulty one."""
    import yaml  # here, since `--help` imports this file

    try:
        content = yaml.safe_load(str(config) if _is_inline(str(config)) else Path(config).read_bytes())
    except (OSError, ValueError, RecursionError, yaml.YAMLError):
        return {}
    return content if isinstance(content, dict) else {}


def names_own_data(config: str) -> bool:
    """Whether a config chooses a data set. A recipe's is only a default, unless it isn't the default recipe's."""
    data, usual = read_config(config).get("data"), _default_beside(config).get("data", {})
    if not isinstance(data, dict) or "class_path" not in data:
        return False
    return data["class_path"] != usual.get("class_path") or bool(set(data.get("init_args") or ()) - {"batch_size"})


def over_a_checkpoint(options: Sequence[str], keep_data: bool) -> list[str]:
    """A recipe with no base spells out every value. Only those that differ from the default's beat a checkpoint's."""
    reduced = []
    for option in options:
        name, _, file = option.partition("=")
        if name == "--config" and (usual := _default_beside(file)) and "base" not in (recipe := read_config(file)):
            if network := _model_of(recipe).get("network"):
                _model_of(recipe)["network"] = _differences(network, _model_of(usual)["network"])
            kept = {key: part for key, part in recipe.items() if keep_data or key != "data"}
            option = inline_config(kept) if kept else option
        reduced.append(option)
    return reduced


def with_config_files(options: Sequence[str]) -> list[str]:
    """Each --config gives its file's path, after one more --config for each `base` that the file builds on."""
    expanded, remaining = [], iter(options)
    for option in remaining:
        name, equals, value = option.partition("=")
        if name in ("--config", "-c") and (value := value if equals else next(remaining, "")):
            files = [value] if _is_inline(value) else [*_bases(recipe := find_config(value)), recipe]
            expanded += [f"--config={file}" for file in files]
        else:
            expanded.append(option)
    return expanded


def dataset_options(dataset: str) -> list[str]:
    """For a public data set's name, or a table's path."""
    if Path(data_config(dataset)).is_file() and Path(dataset).name == dataset:
        return [f"--config={data_config(dataset)}"]
    if not Path(dataset).expanduser().exists():
        raise UserError(
            f"There is no data set or table {dataset}. Name a table's file, or one of: {_stems(CONF / 'data')}."
        )
    own = {"data": {"class_path": "data_modules.own.OwnDataModule", "init_args": {"file": dataset}}}
    return [inline_config(own)]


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
    while base := str(read_config(chain[0]).get("base") or ""):
        found = next((path for folder in (chain[0].parent, CONF) if (path := folder / base).is_file()), None)
        if found is None:
            raise UserError(f"{chain[0]} has the base {base}, which is no file. Name one such as vqa/nmn.yaml.")
        if any(found.samefile(path) for path in chain):
            raise UserError(f"{found} is among its own bases. Remove `base` from {chain[0]}.")
        chain.insert(0, found)
    return chain[:-1]


def _is_inline(config: str) -> bool:
    return config.lstrip().startswith("{")


def _default_beside(config: str) -> dict[str, Any]:
    """The default recipe, if the config lies among the recipes."""
    folder = None if _is_inline(config) else Path(config).resolve().parent
    return (
        read_config(folder / "default.yaml")
        if folder and folder in (CONF.resolve() / "captioner", CONF.resolve() / "vqa")
        else {}
    )


def _model_of(recipe: dict[str, Any]) -> dict[str, Any]:
    return (recipe.get("model") or {}).get("init_args") or {}


def _differences(ours: Any, usual: Any) -> Any:
    if not (isinstance(ours, dict) and isinstance(usual, dict)):
        return ours
    return {
        key: _differences(value, usual.get(key)) for key, value in ours.items() if (key, value) not in usual.items()
    }
