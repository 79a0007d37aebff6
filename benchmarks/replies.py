"""What a replier adds to a trained model, on the last photos of `coco/minival.txt`.

.venv/bin/python -m benchmarks.replies DATA_ROOT MODEL vqa1|okvqa PHOTOS REPLIER [OPTIONS OF PREDICT]

The blend has the weights that a new replier starts with, so nothing is fitted to these questions.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean

from lightning_app.commands.training import train
from lightning_app.runs.run import Run
from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.metrics.bootstrap import paired_bootstrap
from vqa_enrich.metrics.vqa import credit
from vqa_enrich.sources.base import Asked


def main(scratch: Path, root: str, model: str, dataset: str, photos: str, replier: str, *more: str) -> None:
    ids = Path(root, "coco/minival.txt").read_text().split()[-int(photos) :]
    (scratch / "ids.txt").write_text("\n".join(ids))
    options = [f"--ckpt_path={model}", f"--dataset={dataset}", f"--data.root={root}", "--data.predict_split=val"]
    options += [f"--data.holdout={scratch / 'ids.txt'}", "--data.download=false", *more]
    options += [f"--trainer.default_root_dir={scratch}", f"--model.network.replier.name={replier}"]
    given: dict[str, list[str]] = {}

    def predict(name: str, below: float) -> Run:
        with redirect_stdout(sys.stderr):
            run = train(["predict", *options, f"--model.network.replier.below={below}", f"--run.name={name}"])
        results = {r["question_id"]: r["answer"] for r in json.loads((scratch / name / "results.json").read_text())}
        given[name] = [results[question.id] for question in run.data.split("val").items]
        return run

    run = predict("network", 0)
    split, preprocessor = run.data.split("val"), run.model.preprocessor
    asked = Asked.of(split)  # all at once, so that each photo is encoded once
    replies = preprocessor.replying(asked, preprocessor.read(asked).captions)(range(len(split.items)))
    given["replier"] = [normalize_answer(reply.text) for reply in replies]
    predict("where unsure", 0.5)
    predict("always", 1)
    credits = {name: [credit(a, q.answers) for a, q in zip(given[name], split.items, strict=True)] for name in given}
    print(f"{len(split.items):,} questions on {len(split.examples):,} photos")
    for name, ours in credits.items():
        gains = []
        for other in ("network", "replier"):
            by_image = [0.0] * len(split.examples)
            for image, a, b in zip(asked.image, ours, credits[other], strict=True):
                by_image[image] += a - b
            gain = paired_bootstrap(by_image, split.counts.tolist())
            gains.append("{:+.1f} ({:+.1f} to {:+.1f}) over the ".format(*gain) + other)
        print(f"{name}: {100 * fmean(ours):.1f}", *gains, sep=", ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
