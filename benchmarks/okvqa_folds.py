"""OK-VQA, cross-validated by photo, after training on the VQA slice without those photos.

.venv/bin/python -m benchmarks.okvqa_folds DATA_ROOT
"""

import json
import sys
import tempfile
from pathlib import Path

from data_modules.vqa import VQADataModule
from lightning_app.commands.training import train


def main(root: Path, scratch: Path) -> None:
    okvqa = VQADataModule("okvqa", root=root, download=False)
    examples = [example for name, files in okvqa.files().items() for example in okvqa.read(name, files)]
    rows = [
        {"image": str(photo.path), "question": question.text, "answers": question.answers}
        for photo, questions in examples
        for question in questions
    ]
    table, holdout = scratch / "okvqa.json", scratch / "ids.txt"
    table.write_text(json.dumps(rows))
    holdout.write_text("\n".join(str(photo.id) for photo, _ in examples))

    fit = ["fit", "--config=vqa/default", "--model.network.use_caption=false", f"--trainer.default_root_dir={scratch}"]
    train([*fit, "--dataset=vqa1", f"--data.root={root}", f"--data.holdout={holdout}", "--run.name=slice"])
    train([*fit, f"--dataset={table}", f"--start_from={scratch / 'slice/checkpoints/best.ckpt'}"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
