"""The runs behind docs/results.md, in the order in which they depend on each other."""

import json
from typing import NamedTuple

from lightning_app.recipes import read_config, with_config_files
from vqa_enrich.digests import digest

# At Adadelta's full rate, accuracy swings by a point or two between epochs. One slow epoch lets each row settle.
SHORT = (
    "--trainer.max_epochs=5",
    *(f"--model.optimization.{s}" for s in ("schedule=step", "step_epochs=4", "step_factor=0.1")),
)
MAY_REPEAT = "--model.network.search.repeat_penalty=0"
VGG = tuple(f"--model.network.encoder.{setting}" for setting in ("name=timm/vgg16.tv_in1k", "stage=-2", "grid=14"))


class Row(NamedTuple):
    name: str
    dataset: str
    recipe: str
    args: tuple[str, ...] = ()
    captioner: str | None = None  # another row's name
    against: str | None = None  # the row that it is compared with
    table: str | None = None  # in the docs, if not its data set's
    also_on: str | None = None  # a second data set that it is validated on

    @property
    def task(self) -> str:
        return "captioner" if self.dataset in ("flickr8k", "coco") else "vqa"

    @property
    def settings(self) -> str:
        """A digest of all that the row is trained with, its captioner's settings included."""
        options = with_config_files([f"--config={self.task}/{self.recipe}"])
        recipes = [read_config(option.removeprefix("--config=")) for option in options]
        captioner = next((row.settings for row in ROWS if row.name == self.captioner), None)
        return digest([json.dumps([recipes, self.dataset, self.args, captioner], sort_keys=True).encode()])[:12]


def paper(name: str, *args: str, recipe: str = "", captioner: str | None = None, against: str | None = "nmn") -> Row:
    return Row(name, "vqa1", recipe or name, (*SHORT, *args), captioner, against)


_NETWORK = "--model.network."
FLAT = (f"{_NETWORK}layout.parse=longest", f"{_NETWORK}layout.max_leaves=6")
NO_MODULES, NO_CAPTIONS = f"{_NETWORK}read_cells=none", f"{_NETWORK}use_caption=false"
WHOLE_TABLE, LONGER = (NO_CAPTIONS, "--data.train_on_val=true"), "--trainer.max_epochs=45"
SCANS = (*WHOLE_TABLE, "--data.shared_photos=true")
# Under the data root: the table and its test split.
TABLES = {
    "daquar": ("daquar/data.csv", "daquar/test_images_list.txt"),
    "vqa_rad": ("vqa_rad/trainset.json", "vqa_rad/testset.json"),
}
ABLATIONS = {
    "default": (),
    "no_boxes": ("--data.boxes=false",),
    "flat": FLAT,
    "no_image": (),
    "no_modules": (NO_MODULES,),
    "flat_no_captions": (*FLAT, NO_CAPTIONS),
    "flat_with_knowledge": (*FLAT, f"{_NETWORK}use_knowledge=true"),
}


def seeds_of(name: str) -> list[Row]:
    args, recipe = ABLATIONS[name], name if name == "no_image" else "default"
    captioner = None if NO_CAPTIONS in args or recipe == "no_image" else "coco_default"
    also_on = "vqa2" if name == "default" else None
    return [
        Row(
            f"{name}_{seed}",
            "vqa1",
            recipe,
            (*args, f"--seed_everything={seed}"),
            captioner,
            None,
            "ablation",
            also_on,
        )
        for seed in range(3)
    ]


ROWS = [
    Row("flickr8k_cnn_lstm", "flickr8k", "cnn_lstm", ("--trainer.max_epochs=12",)),
    Row("flickr8k_vit_bert", "flickr8k", "vit_bert", ("--trainer.max_epochs=4",)),
    Row("flickr8k_transformer", "flickr8k", "transformer"),
    Row("flickr8k_default", "flickr8k", "default"),
    *(Row(f"flickr8k_default_{seed}", "flickr8k", "default", (f"--seed_everything={seed}",)) for seed in (1, 2)),
    *(
        Row(f"flickr8k_300_{name}", "flickr8k", name, ("--data.photos=300",), table="large")
        for name in ("default", "large")
    ),
    Row("coco_default", "coco", "default", ("--model.optimization.grounding_rate=1", MAY_REPEAT)),
    Row("coco_transformer", "coco", "transformer"),
    Row("coco_transformer_on_vgg", "coco", "transformer", VGG),
    paper("question_only", against=None),
    paper("nmn", against="question_only"),
    paper("nmn_caption", captioner="coco_transformer"),
    paper("nmn_caption_from_vgg", recipe="nmn_caption", captioner="coco_transformer_on_vgg"),
    paper(
        "nmn_caption_copied", "--model.network.copy_caption=true", recipe="nmn_caption", captioner="coco_transformer"
    ),
    paper("nmn_caption_attention", captioner="coco_transformer"),
    paper("caption_attention_only", captioner="coco_transformer"),
    paper("nmn_knowledge"),
    paper("nmn_longest_parse"),
    paper("nmn_measure"),
    paper("hierarchical_coattention"),
    *(row for name in ABLATIONS for row in seeds_of(name)),
    Row("okvqa_nmn", "okvqa", "nmn"),
    Row("okvqa_nmn_knowledge", "okvqa", "nmn_knowledge", against="okvqa_nmn"),
    Row("daquar_default", "daquar", "default", WHOLE_TABLE, table="tables"),
    Row("vqa_rad_default", "vqa_rad", "default", SCANS, table="tables"),
    Row("vqa_rad_longer", "vqa_rad", "default", (*SCANS, LONGER), against="vqa_rad_default", table="tables"),
    Row("vqa_rad_large", "vqa_rad", "large", (*SCANS, LONGER), against="vqa_rad_longer", table="tables"),
]
