"""Commands in processes of their own. They fork from a server that has done the imports, which take seconds."""

import csv
import json
import multiprocessing
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from lightning import Callback
from lightning.pytorch.strategies import DDPStrategy

from lightning_app.main import main
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.vision import images

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "lightning_app.cli.training",
        "lightning_app.runs.fit",
        "timm",
        "torch._dynamo",
        "transformers.models.auto.image_processing_auto",
    ]
    + [f"transformers.models.{name}.modeling_{name}" for name in ("auto", "bert", "siglip", "vit")]
)
PATIENCE = 240  # seconds
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)

    def error(self):
        """The message of a command that was refused, and printed no result."""
        assert (self.status, self.out) == (2, ""), self.err
        assert "Traceback" not in self.err
        return self.err[self.err.index("error: ") :]

    def table(self):
        """The printed scores."""
        lines = [line for line in self.ok().out.splitlines() if not line.startswith("Best checkpoint")]
        assert len(lines) > 1
        return lines

    def run_folder(self):
        return Path(self.ok().out.split("Best checkpoint: ")[1].strip()).parents[1]

    def scores(self):
        return json.loads((self.run_folder() / "scores.json").read_text())


class Process:
    def __init__(self, args, logs, env, prelude):
        self._out, self._err = logs.with_suffix(".out"), logs.with_suffix(".err")
        work = (list(map(str, args)), os.environ | env, self._out, self._err, prelude)
        self._process = _CONTEXT.Process(target=_run, args=work)
        self._process.start()

    def outcome(self):
        self._process.join(PATIENCE)
        return Outcome(self._process.exitcode, self._out.read_text(), self._err.read_text())

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self._process.is_alive() and time.monotonic() < deadline, self._err.read_text()
            time.sleep(0.001)

    def printed(self):
        return self._out.read_text() if self._out.exists() else ""

    def logged(self):
        return self._err.read_text() if self._err.exists() else ""

    def send(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()
        self._process.join()


def _run(args, env, out, err, prelude):
    multiprocessing.set_start_method(None, force=True)  # loader workers start as a user's would
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # it is read from TMPDIR again
    for stream, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
    if prelude:
        prelude()
    sys.exit(main(args))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def places(ranks):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "TORCHELASTIC_RUN_ID": "test"}
    shared |= {"GROUP_RANK": "0", "WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    return [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def note_images_read(log, seconds_each):
    """A prelude: each photo that an encoder reads adds a line to the log, and takes a while."""
    read = images.read_pixels

    def noted(source, *options):
        with log.open("a") as file:
            file.write(f"{os.getpid()} {source}\n")
        time.sleep(seconds_each)
        return read(source, *options)

    images.read_pixels = noted


def impatience():
    """A prelude: the server waits less long for an upload."""
    from lightning_app.web import guard

    guard._STALL_SECONDS = 2


def limit_file_size(size):
    """A prelude: a write past this size fails part-way, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class SaveGradients(Callback):
    def __init__(self, path: str):
        self.path, self.steps = path, []

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        self.steps.append({name: weight.grad.clone() for name, weight in pl_module.named_parameters()})
        if trainer.is_global_zero:
            torch.save(self.steps, self.path)


class ImpatientDDP(DDPStrategy):
    def __init__(self):
        super().__init__(timeout=timedelta(seconds=6))


class NaNAt(Callback):
    """Spoils the loss, or only a gradient, of one step on the last rank."""

    def __init__(self, step: int, what: str):
        self.step, self.what = step, what

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        if self.what == "loss" and (trainer.global_step, trainer.global_rank + 1) == (self.step, trainer.world_size):
            pl_module.loss = lambda batch, loss=pl_module.loss: loss(batch) * torch.nan

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if self.what == "gradient" and trainer.global_step == self.step:
            next(pl_module.parameters()).grad.fill_(torch.inf)


class ForbidWaiting(Callback):
    """From the second step on, torch raises if a forward or backward pass has the host wait for the GPU."""

    def on_train_batch_start(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if trainer.global_step else "default")

    def on_after_backward(self, *_):
        torch.cuda.set_sync_debug_mode("default")

    on_exception = on_after_backward


class SignalAt(Callback):
    """In the step that STOP_AT names, as in `7 SIGTERM`. A saved config then holds no stop."""

    def on_before_backward(self, trainer, pl_module, loss):
        step, _, name = os.environ.get("STOP_AT", "").partition(" ")
        if step == str(trainer.global_step):
            os.kill(os.getpid(), signal.Signals[name])
            for worker in multiprocessing.active_children() if "STOP_WORKERS" in os.environ else ():
                subprocess.run(["sh", "-c", f"kill {worker.pid}; sleep 0.5"], check=True)  # from another process

    def on_predict_batch_start(self, trainer, *_):
        self.on_before_backward(trainer, None, None)


SIGNAL_AT = "--trainer.callbacks=tests.processes.SignalAt"


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def weights_in(folder, name="last"):
    return Checkpoint.read(folder / f"checkpoints/{name}.ckpt").weights


def logged(folder, column):
    """By step."""
    with (folder / "metrics.csv").open() as file:
        return {int(row["step"]): float(row[column]) for row in csv.DictReader(file) if row.get(column)}
