import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_trains_and_answers_outside_the_checkout(own, tiny_config, bert, tmp_path):
    def run(*command):
        done = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    (wheel,), python = tmp_path.glob("*.whl"), tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # Lends the dependencies. Python follows no .pth file in a folder that is added so, and so not the checkout's.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import lightning_app; print(lightning_app.__file__)").startswith(str(packages))

    shutil.copytree(own, tmp_path, dirs_exist_ok=True)
    command, quick = tmp_path / "env/bin/vqa-enrich", ["--config", tiny_config, "--trainer.max_epochs=1"]
    run(command, "fit", "--config", "captioner/default", "--dataset", "captions.csv", *quick)
    sentence = f"--model.network.sentence.name={bert}"
    run(command, "fit", "--config", "conf/vqa/default.yaml", "--dataset", "questions.csv", *quick, sentence)
    asked = ["photos/scène 0.jpg", "What color is the circle?", "--json", "--explain", "why.html"]
    answer = json.loads(run(command, "ask", "runs/vqa.ckpt", *asked))
    assert f"Answer: {answer['answer']}" in (tmp_path / "why.html").read_text() and answer["caption"]
