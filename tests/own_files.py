"""Scenes as a user would have them: a folder of photos, and tables."""

import csv
import random

from data_modules.synthetic import scenes


def write_table(path, header, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def write_own_files(folder, count):
    rng, captions, questions = random.Random("own"), [], []
    (folder / "photos").mkdir()
    for number in range(count):
        scene, name = scenes.random_scene(rng), f"photos/scène {number}.jpg"
        scenes.draw(scene).save(folder / name, quality=92)
        captions += [[name, text] for text in scenes.captions(scene)]
        questions += [[name, asked.text, asked.answer] for asked in scenes.questions(scene, rng)]
    write_table(folder / "captions.csv", ["image", "caption"], captions)
    write_table(folder / "questions.csv", ["image", "question", "answer"], questions)
    return folder
