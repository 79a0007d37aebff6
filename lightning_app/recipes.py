"""Where the shipped configuration files lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def default_recipe(task: str) -> str:
    return str(CONF / task / "default.yaml")


def data_config(dataset: str) -> str:
    return str(CONF / "data" / f"{dataset}.yaml")
