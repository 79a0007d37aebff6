"""Reads what the W&B client wrote for `wandb sync` to send."""

import json
import struct
from typing import NamedTuple

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, struct.Struct("<IHB")  # LevelDB's log format: a checksum, a length and a kind
_WHOLE, _LAST_PART = 1, 4


class OfflineRun(NamedTuple):
    id: str
    config: dict
    history: list[dict]
    exit_code: int

    def logged(self, name):
        return [row[name] for row in self.history if name in row]


def offline_runs(folder):
    return [_run(list(_records(path.read_bytes()))) for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"))]


def _run(records):
    def of(kind):
        return [getattr(record, kind) for record in records if record.HasField(kind)]

    def plain(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    config = plain(item for change in of("config") for item in change.update)
    return OfflineRun(of("run")[0].run_id, config, [plain(row.item) for row in of("history")], of("exit")[0].exit_code)


def _records(content):
    place, parts = _HEADER.size, b""  # the file's own header is as long
    while place + _HEADER.size <= len(content):
        if (left := -place % _BLOCK) < _HEADER.size:
            place += left
        _, length, kind = _HEADER.unpack_from(content, place)
        place += _HEADER.size + length
        parts += content[place - length : place]
        if kind in (_WHOLE, _LAST_PART):
            yield Record.FromString(parts)
            parts = b""
