"""The whole job on generated scenes: the default recipes, on 400 drawings."""

import random
from pathlib import Path

import vqa_enrich
from lightning_app.commands.training import train
from lightning_app.recipes import default_recipe


def demo(*, folder: Path = Path("runs/demo"), config: str | None = None) -> None:
    """Train both models on generated scenes, and ask a question about a new one.

    Args:
        config: A file of settings to lay over both recipes.
    """
    from data_modules.synthetic import scenes
    from data_modules.synthetic.files import write_scenes

    write_scenes(folder / "data", ["coco", "vqa1"], {"train": 400, "val": 100})
    options = [
        f"--data.root={folder / 'data'}",
        "--data.download=false",
        "--data.batch_size=16",
        f"--trainer.default_root_dir={folder}",
        *(["--config", config] if config else []),
    ]
    print("The captioner, on 100 scenes that it was not trained on:", flush=True)
    train(["fit", "--config", default_recipe("captioner"), "--dataset", "coco", *options])
    print("\nThe module network, on the same scenes:", flush=True)
    train(["fit", "--config", default_recipe("vqa"), "--trainer.max_epochs=8", *options])

    rng = random.Random("a scene that neither model has met")
    while len(scene := scenes.random_scene(rng)) < len(scenes.SHAPES):
        pass
    image = folder / "scene.png"
    scenes.draw(scene).save(image)
    one, other, _ = scene
    question = f"Is the {one.color} {one.shape} {scenes.sides(one, other)[0]} the {other.shape}?"
    explanation = vqa_enrich.load(folder / "vqa.ckpt").explain(image, question)
    answer, page = explanation.answer, folder / "explanation.html"
    page.write_text(explanation.html(), "utf-8")
    print(f"\nImage:    {image}, {scenes.captions(scene)[0].lower()}")
    print(f"Question: {question}\nLayout:   {answer.layout}\nCaption:  {answer.caption}")
    for number, step in enumerate(explanation.maps, 1):
        print(f"Step {number}:   {step.words}")
    print(f"Why:      {page}")
    print(f"Answer:   {answer.answer} ({answer.confidence:.0%})")
