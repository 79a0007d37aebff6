"""Writes format_1/: tiny files as commit 8e71381 stores them, and what they gave there.

    PYTHONPATH=CHECKOUT_OF_THAT_COMMIT python tests/released/write.py /tmp/format_1

The folder is then copied here. These files stand for those that users hold, so they are never written again: a
later release adds a folder of its own.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
os.environ.update(HF_HUB_CACHE=str(FOLDER / "hub"), HF_HUB_OFFLINE="1", VQA_ENRICH_CACHE=f"{FOLDER}-cache")

QUESTIONS = ["What color is the circle?", "Is there a red square?", "How many shapes are there?", "Is the zebra red?"]
IN_OTHER_SCRIPTS = ["这是什么颜色", "कितनी आकृतियाँ"]
SHARED = "--data.root=data --data.download=false --data.batch_size=4 --trainer.accelerator=cpu"
SHARED += " --trainer.precision=32-true --trainer.default_root_dir=. --run.link=null"
SEEING = "encoder.name=tiny/siglip encoder.stage=null encoder.grid=2 encoder.precision=float32"
WRITING = f"{SEEING} decoder.width=16 decoder.layers=1 decoder.heads=2 search.max_words=12"
READING = " ".join(f"{text}.{size}=8" for text in ("question", "caption") for size in ("width", "word_width"))
ANSWERING = f"{SEEING} {READING} width=16 modules.find_width=8"
DEFAULT = f"{ANSWERING} sentence.name=tiny/bert caption_attention=8"
CAPTIONER, OTHER_CAPTIONER = (f"--model.captioner=captioner{kind}.ckpt" for kind in ("", "_of_other_scripts"))

# The recipe, the data, the network's settings and other options.
MODELS = {
    "captioner": ("captioner/default", "coco", WRITING, ""),
    "cnn_lstm": ("captioner/cnn_lstm", "coco", WRITING, ""),
    "vit_bert": ("captioner/vit_bert", "coco", f"{WRITING} decoder.pretrained=tiny/bert", ""),
    "captioner_of_other_scripts": ("captioner/default", "other_captions.csv", WRITING, ""),
    "vqa": ("vqa/default", "vqa1", DEFAULT, CAPTIONER),
    "nmn_caption": ("vqa/nmn_caption", "vqa1", ANSWERING, CAPTIONER),
    "nmn_knowledge": ("vqa/nmn_knowledge", "vqa1", f"{ANSWERING} knowledge.index=index", ""),
    "coattention": ("vqa/hierarchical_coattention", "vqa1", ANSWERING, ""),
    "vqa_of_other_scripts": ("vqa/default", "other_questions.csv", DEFAULT, OTHER_CAPTIONER),
}
STOPPED = {
    "stopped_captioner": MODELS["captioner"],
    "stopped_vqa": ("vqa/default", "questions.csv", DEFAULT, OTHER_CAPTIONER),
}
STOP_IN_STEP_5 = """
import os, signal, sys
from lightning_app.main import main
from lightning_app.task import TaskModule
TaskModule.on_before_backward = lambda self, loss: self.global_step == 5 and os.kill(os.getpid(), signal.SIGTERM)
sys.exit(main())
"""


def write_pretrained():
    import torch
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers

    def snapshot(name):
        repository, commit = FOLDER / f"hub/models--tiny--{name}", name.encode().hex().ljust(40, "0")
        (repository / "refs").mkdir(parents=True)
        (repository / "refs/main").write_text(commit)
        return repository / "snapshots" / commit

    torch.manual_seed(0)
    words = ["pad", "unknown", "yes", "no", "red", "green", "blue", "yellow", "circle", "square", "triangle", "zebra"]
    tower = {"hidden_size": 16, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": len(words), "max_position_embeddings": 8}
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config = hf.SiglipConfig(vision_config=tower | {"image_size": 16, "patch_size": 4}, text_config=text)
    hf.SiglipModel(config).save_pretrained(folder := snapshot("siglip"))
    hf.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="pad").save_pretrained(folder)

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "and", "there", "is", "of", *words[2:]]
    config = hf.BertConfig(vocab_size=len(pieces), max_position_embeddings=128, **tower)
    hf.BertForMaskedLM(config).save_pretrained(folder := snapshot("bert"))
    hf.BertTokenizer({piece: place for place, piece in enumerate(pieces)}).save_pretrained(folder)


def write_data():
    from data_modules.scene_files import write_scenes
    from PIL import Image

    from data_modules.vqa import VQADataModule

    write_scenes(Path("data"), ["coco", "vqa1"], {"train": 12, "val": 3})
    for path in Path("data").rglob("*.jpg"):
        Image.open(path).resize((48, 48)).save(path)
    examples, rng = VQADataModule().split("train").examples, random.Random(0)
    asked = ["image", "question", "answer"]
    tables = {
        "questions": [asked, *([p.path, q.text, q.answers[0]] for p, questions in examples for q in questions)],
        "other_questions": [asked, *([p.path, q, str(n)] for p, _ in examples for n, q in enumerate(IN_OTHER_SCRIPTS))],
        "other_captions": [["image", "caption"]]
        + [[p.path, rng.choice(["एक नीला वृत्त", "蓝色的圆 在 左边"])] for p, _ in examples],
    }
    for name, rows in tables.items():
        with Path(f"{name}.csv").open("w", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
    articles = {"Circle": "A circle is a round shape.", "Square": "A square is a shape with four equal sides."}
    lines = (json.dumps({"title": title, "text": text}) + "\n" for title, text in articles.items())
    Path("abstracts.jsonl").write_text("".join(lines))


def fit_args(name, recipe, dataset, network, options, epochs):
    settings = [f"--model.network.{setting}" for setting in network.split()]
    rate = [] if "nmn" in recipe else ["--model.optimization.learning_rate=0.02"]
    more = f"{SHARED} {options} --trainer.max_epochs={epochs} --run.name={name}".split()
    return ["fit", "--config", recipe, "--dataset", dataset, *settings, *rate, *more]


def outputs_of(path):
    import vqa_enrich

    model, photos = vqa_enrich.load(path, "cpu"), vqa_enrich.photos_in("data/coco/val2014")
    if not model.answers_questions:
        return [{"image": str(photo), "caption": model.caption(photo)} for photo in photos]
    asked = [(str(photo), text) for photo in photos for text in (IN_OTHER_SCRIPTS if "other" in path else QUESTIONS)]
    return [{"image": photo, "question": text, **model.ask(photo, text)._asdict()} for photo, text in asked]


def write_all():
    from lightning_app.main import main

    write_pretrained()
    write_data()
    assert main(["index", "abstracts.jsonl", "--out=index"]) == 0
    outputs, scores = {}, {}
    for name, model in MODELS.items():
        assert main(fit_args(name, *model, epochs=20)) == 0
        shutil.move(f"{name}/checkpoints/best.ckpt", f"{name}.ckpt")
        scores[f"{name}.ckpt"] = json.loads(Path(f"{name}/scores.json").read_text())["val"]
        shutil.rmtree(name)
        outputs[f"{name}.ckpt"] = outputs_of(f"{name}.ckpt")

    assert main(["export", "vqa.ckpt", "export"]) == 0
    outputs["export"] = outputs_of("export")
    shutil.rmtree("export/spacy")  # 15 MB, which the tests copy back

    for name, model in STOPPED.items():
        assert subprocess.run([sys.executable, "-c", STOP_IN_STEP_5, *fit_args(name, *model, 4)]).returncode == 143
        shutil.copytree(name, "resumed")
        assert main(["fit", "--resume", "resumed"]) == 0
        outputs[name] = outputs_of("resumed/checkpoints/last.ckpt")
        shutil.rmtree("resumed")

    for path in (Path("abstracts.jsonl"), *Path().rglob(".*lock")):
        path.unlink()
    for name, content in (("outputs", outputs), ("scores", scores)):
        lines = (f'"{model}": {json.dumps(value, ensure_ascii=False)}' for model, value in content.items())
        Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    FOLDER.mkdir()
    os.chdir(FOLDER)
    write_all()
