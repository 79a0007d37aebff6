"""These run where there is CUDA. So does each recipe, in test_recipes.py."""

import pytest

import vqa_enrich
from tests.processes import needs_cuda

pytestmark = needs_cuda
ON_THE_GPU = "--trainer.accelerator=cuda"


@pytest.mark.parametrize("dataset", ["coco", "vqa1"])
def test_no_step_has_the_host_wait(fit, captioner, dataset):
    own = "--model.self_critical.share=0" if dataset == "coco" else f"--model.captioner={captioner}"
    assert (
        "Running on 1 x" in fit(dataset, ON_THE_GPU, own, "--trainer.callbacks=tests.processes.ForbidWaiting").ok().err
    )


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_each_precision_learns_as_well_as_the_cpu(fit, captioner, vqa_run, precision):
    schedule = ["--trainer.max_epochs=40", "--early_stopping.patience=40", "--model.optimization.learning_rate=0.005"]
    run = fit("vqa1", ON_THE_GPU, f"--trainer.precision={precision}", f"--model.captioner={captioner}", *schedule)
    assert run.scores()["val"]["accuracy"] >= vqa_run.scores()["val"]["low/accuracy"]


def test_a_model_answers_alike_on_the_gpu_and_the_cpu(vqa, photos):
    models = [vqa_enrich.load(vqa, device) for device in ("cuda", "cpu")]
    answers = [[model.ask(photo, "What color is the circle?").answer for photo in photos] for model in models]
    assert sum(a == b for a, b in zip(*answers, strict=True)) >= 0.9 * len(photos)
