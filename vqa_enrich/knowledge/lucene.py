"""Lucene in a process of its own, since a JVM would freeze the DataLoader workers that are forked after it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.requirements import java_home, require_extra

WORKER = Path(__file__).with_name("lucene_worker.py")


class LuceneProcess:
    """Runs one of the worker's commands, until `close` or until nothing refers to it."""

    def __init__(self, command: Literal["write", "search"], index: Path, *arguments: Path) -> None:
        require_extra("pyserini")
        environment = os.environ | {"JAVA_HOME": str(java_home())}
        self._index, self._log = index, tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._process = subprocess.Popen(
            [sys.executable, "-P", WORKER, command, index, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
        )
        self._stop = weakref.finalize(self, _stop, self._process, self._log)

    def close(self) -> None:
        self._stop()

    def ask(self, request: object) -> Any:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `reply` says why
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        return self.reply()

    def reply(self) -> Any:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        causes = re.findall(r"^\S*(?:Error|Exception).*", self._log.read().decode(errors="replace"), re.MULTILINE)
        raise UserError(
            f"Lucene failed on {self._index} ({causes[-1][:300] if causes else 'its process was ended'}). "
            "Check that JAVA_HOME names a whole Java 21 and that the disk has room, or build the index again."
        )


def _stop(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    process.communicate()
    log.close()
