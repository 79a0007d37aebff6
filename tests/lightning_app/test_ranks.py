"""Several gloo processes. test_recipes.py compares their gradients."""

import json
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from data_modules.loading.module import usual_workers
from data_modules.synthetic.files import write_scenes
from lightning_app.recipes import CONF, data_config
from tests.processes import PATIENCE, free_port, logged, note_images_read, places, same_weights, weights_in


@pytest.mark.parametrize("images", [17, 2])
@pytest.mark.parametrize(("model", "dataset"), [("captioner", "coco"), ("vqa", "vqa1")])
def test_scores_and_results_are_those_of_one_process(request, cli, on_ranks, tmp_path, model, dataset, images):
    write_scenes(tmp_path / "data", [dataset], {"train": 96, "val": images})
    options = ["--ckpt_path", request.getfixturevalue(model), "-c", data_config(dataset), "--trainer.accelerator=cpu"]
    options += [f"--data.root={tmp_path / 'data'}", f"--trainer.default_root_dir={tmp_path}"]
    options += ["--data.batch_size=4", "--data.predict_split=val"]
    for command, file in (("validate", "scores.json"), ("predict", "results.json")):
        cli(command, *options, f"--run.name={command}-1").ok()
        for ranks in (2, 3):
            for outcome in on_ranks(ranks, command, *options, f"--run.name={command}-{ranks}"):
                outcome.ok()
        assert len({(tmp_path / f"{command}-{ranks}" / file).read_text() for ranks in (1, 2, 3)}) == 1

    ids = [next(iter(row.values())) for row in json.loads((tmp_path / "predict-3/results.json").read_text())]
    asked = next((tmp_path / "data" / dataset).rglob("*val2014_questions.json" if model == "vqa" else "*val2014.json"))
    listed = json.loads(asked.read_text())
    assert ids == [row.get("question_id", row.get("id")) for row in listed.get("questions") or listed["images"]]


@pytest.mark.parametrize("as_ranks", [True, False])
def test_two_ranks_or_two_runs_share_a_fill(start, fit_args, cold_cache, tmp_path, as_ranks):
    write_scenes(tmp_path / "data", ["coco"], {"train": 400, "val": 8})
    args = fit_args("coco", tmp_path, f"--data.root={tmp_path / 'data'}", "--trainer.limit_train_batches=2")
    slow = partial(note_images_read, tmp_path / "read.log", 0.1)
    both = [start(*args, env=env, prelude=slow) for env in (places(2) if as_ranks else [{}, {}])]
    outcomes = [process.outcome().ok() for process in both]
    readers, paths = zip(
        *(line.split(" ", 1) for line in (tmp_path / "read.log").read_text().splitlines()), strict=True
    )
    assert len(set(readers)) == 2 and min(Counter(readers).values()) > 30
    assert sum(count > 1 for count in Counter(paths).values()) <= 1  # the first tells the size of its features
    if not as_ranks:
        assert same_weights(*(weights_in(outcome.run_folder()) for outcome in outcomes))


def test_a_node_with_a_cold_cache_of_its_own_is_waited_for_past_the_time_out(start, fit_args, captioner, tmp_path):
    args = fit_args("coco", tmp_path, '--trainer.strategy={"class_path": "tests.processes.ImpatientDDP"}')
    first, second = places(2)
    warm = start(*args, env=first)
    slow = partial(note_images_read, tmp_path / "read.log", 0.6)
    cold, began = start(*args, env=second | {"VQA_ENRICH_CACHE": str(tmp_path / "own")}, prelude=slow), time.monotonic()
    assert cold.outcome().ok() and "Encoding images" not in warm.outcome().ok().err
    assert len((tmp_path / "read.log").read_text().splitlines()) == 113 + 1  # the first tells the size of its features
    assert time.monotonic() > began + 8


def test_two_torchrun_nodes_finish_a_run(fit_args, captioner, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    args = ["-m", "lightning_app", *fit_args("vqa1", tmp_path, f"--model.captioner={captioner}")]
    nodes = [subprocess.Popen([*launch, f"--node-rank={node}", *args], stdout=subprocess.PIPE) for node in (0, 1)]
    try:
        outputs = [node.communicate(timeout=PATIENCE)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0] and b"accuracy" in outputs[0] and not outputs[1]
    (folder,) = tmp_path.glob("vqa-*")
    assert min(logged(folder, "val/accuracy")) == 5  # half the 12 steps of one process


def test_two_slurm_tasks_finish_a_run(start, fit_args, tmp_path):
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_NNODES": "2", "SLURM_JOB_ID": "7"}
    job |= {"SLURM_JOB_NAME": "job", "SLURM_LOCALID": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    args = fit_args("coco", tmp_path, "--trainer.num_nodes=2", f"--resume={tmp_path / 'job'}")
    tasks = [start(*args, env=job | {"SLURM_PROCID": task, "SLURM_NODEID": task}) for task in "01"]
    assert tasks[0].outcome().run_folder() == tmp_path / "job" and tasks[1].outcome().ok().out == ""


def test_make_trains_on_two_devices_and_a_refusal_stays_short(fit_args, root, tmp_path):
    def make(*overrides):
        args = " ".join([*fit_args("coco", tmp_path)[5:], *overrides])
        line = ["make", "-s", "-o", ".venv/.installed", "train-captioner", f"BIN={Path(sys.executable).parent}"]
        line += ["DATASET=coco", "DEVICES=2", f"ARGS={args}"]
        return subprocess.run(line, cwd=CONF.parent, capture_output=True, text=True, timeout=PATIENCE)

    run = make()
    assert run.returncode == 0 and "6/6" in run.stderr and run.stdout.count("Best checkpoint") == 1, run.stderr
    refused = make(f"--data.root={tmp_path / 'absent'}")
    assert refused.stderr.count("error: ") == 1 and "Traceback" not in refused.stderr, refused.stderr


def test_a_slurm_task_uses_all_the_cores_that_it_is_bound_to(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(5)))
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    assert usual_workers(8) == 1
    for name in ("SLURM_LOCALID", "SLURM_CPUS_PER_TASK"):
        monkeypatch.setenv(name, "5")
    assert usual_workers(8) == 4


@pytest.mark.parametrize(("status", "printed"), [(143, "requeue 7\n"), (0, ""), (2, "")])
def test_the_slurm_script_goes_back_into_the_queue_at_its_time_limit(tmp_path, status, printed):
    for name, line in {"srun": f"exit {status}", "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    script, job = CONF.parent / "examples/slurm.sbatch", {"PATH": str(tmp_path), "SLURM_JOB_ID": "7"}
    done = subprocess.run(["/bin/sh", script], env=job, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, printed)
