"""W&B's sweep files, read for a search on this machine."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal

import msgspec
import yaml

from data_modules.formats.files import read_text
from vqa_enrich.errors import UserError

_CONTINUOUS = ("uniform", "log_uniform", "log_uniform_values", "inv_log_uniform", "inv_log_uniform_values")
_NORMAL = ("normal", "log_normal")


class Parameter(msgspec.Struct, forbid_unknown_fields=True):
    value: Any = msgspec.UNSET
    values: list[Any] | None = None
    distribution: str | None = None
    min: int | float | None = None
    max: int | float | None = None
    mu: float = 0
    sigma: float = 1
    q: int | float = 1
    parameters: "dict[str, Parameter] | None" = None

    def __post_init__(self) -> None:
        if self.value is not msgspec.UNSET:
            self.values = [self.value]
        if self.values or self.parameters:
            return
        if self.distribution is None:
            whole = isinstance(self.min, int) and isinstance(self.max, int)
            self.distribution = "int_uniform" if whole else "uniform"
        if self.shape not in (*_CONTINUOUS, *_NORMAL, "int_uniform"):
            raise ValueError(f"there is no distribution {self.distribution} for a parameter without values")
        if self.shape not in _NORMAL and (self.min is None or self.max is None or self.min > self.max):
            raise ValueError("a parameter needs values, or a min and a max that is no lower")
        if min(self.q, self.sigma) <= 0 or (self.shape.endswith("_values") and (self.min or 0) <= 0):
            raise ValueError(f"{self.distribution} needs its min, q and sigma above 0")
        if self.shape.endswith("log_uniform") and (self.max or 0) > 100:
            raise ValueError(f"{self.distribution} takes exponents, and {self.distribution}_values takes values")

    @property
    def shape(self) -> str:
        return (self.distribution or "").removeprefix("q_")

    def at(self, quantile: float) -> int | float:
        """The value below which this share of the distribution lies."""
        low, high = self.min or 0, self.max or 0
        if self.shape == "int_uniform":
            return min(int(high), math.floor(low + quantile * (high + 1 - low)))
        if self.shape.endswith("_values"):
            low, high = math.log(low), math.log(high)
        if self.shape in _NORMAL:
            value = NormalDist(self.mu, self.sigma).inv_cdf(min(max(quantile, 1e-9), 1 - 1e-9))
        else:
            value = low + quantile * (high - low)
        if "log" in self.shape:
            value = math.exp(-value if self.shape == "inv_log_uniform" else value)
        if self.shape != self.distribution:
            return round(value / self.q) * self.q
        return float(f"{value:.4g}")


class Metric(msgspec.Struct):
    name: str
    goal: Literal["minimize", "maximize"]  # W&B's default is to minimise, which would crown the worst trial


class SweepFile(msgspec.Struct):
    method: Literal["grid", "random", "bayes"]
    metric: Metric
    parameters: dict[str, Parameter]
    command: list[str]
    run_cap: int | None = None
    early_terminate: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if "fit" not in self.command or "${args}" not in self.command:
            raise ValueError("its command needs `fit` and `${args}`")
        if not self.metric.name.startswith("val/"):
            raise ValueError(f"its metric must be a validation score such as val/cider, not {self.metric.name}")
        if not self.parameters:
            raise ValueError("it has no parameters")
        if self.method == "grid":
            for name, parameter in self.flat().items():
                if parameter.distribution == "int_uniform" and not parameter.values:
                    parameter.values = list(range(int(parameter.min or 0), int(parameter.max or 0) + 1))
                if not parameter.values:
                    raise ValueError(f"a grid needs a list of values for {name}")

    def flat(self) -> dict[str, Parameter]:
        return dict(_flat(self.parameters, ""))

    def fit_options(self, shared: Sequence[str], values: Mapping[str, Any]) -> list[str]:
        """What follows `fit` in one trial's command, spelt as W&B's agent would."""
        chosen = [*shared, *(f"--{name}={value}" for name, value in values.items())]
        words = self.command[self.command.index("fit") + 1 :]
        return [option for word in words for option in (chosen if word == "${args}" else [word])]


def read_sweep_file(path: Path) -> SweepFile:
    try:
        return msgspec.convert(yaml.safe_load(read_text(path)), SweepFile, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise UserError(
            f"{path} is no usable sweep ({' '.join(str(error).split())}). Write it like those in conf/sweeps/."
        ) from error


def _flat(parameters: Mapping[str, Parameter], prefix: str) -> Iterator[tuple[str, Parameter]]:
    for name, parameter in parameters.items():
        if parameter.parameters:
            yield from _flat(parameter.parameters, f"{prefix}{name}.")
        else:
            yield prefix + name, parameter
