"""A run's metrics.csv. Lightning's CSVLogger deletes the file when a run resumes."""

import csv
import io
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from lightning_app.output.saving import cannot_write, replace_file


class MetricsFile(Logger):
    """Keeps the rows from before the step `resumed_at`. Later ones will be logged again."""

    name, version = "", ""

    def __init__(self, folder: Path, resumed_at: int = 0) -> None:
        super().__init__()
        self._path = folder / "metrics.csv"
        self._columns: list[str] = []
        self._rows: list[Mapping[str, Any]] = []
        if self._path.exists():
            text = self._path.read_text("utf-8")
            rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))  # a kill can cut the last line short
            self._rows += takewhile(lambda row: int(row["step"]) < resumed_at, rows)

    @property
    def save_dir(self) -> str:
        return str(self._path.parent)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """config.yaml has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {**metrics, "step": step or 0}
        self._rows.append(row)
        if row.keys() <= set(self._columns):
            try:
                with self._path.open("ab") as file:
                    file.write(self._lines([row]))
            except OSError as error:
                raise cannot_write(self._path, error) from error
        else:
            self._columns = sorted({name for row in self._rows for name in row})
            replace_file(self._path, self._lines([{name: name for name in self._columns}, *self._rows]))

    def _lines(self, rows: Iterable[Mapping[str, Any]]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()
