"""Every shipped recipe, with its own parts and optimiser at a tiny size."""

import json
from pathlib import Path

import pytest
import torch
import yaml

import vqa_enrich
from data_modules.synthetic.files import write_scenes
from data_modules.vqa import VQADataModule
from lightning_app.commands.training import train
from lightning_app.main import main
from lightning_app.recipes import CONF, data_config, read_config, with_config_files
from tests.processes import logged, needs_cuda
from vqa_enrich.checkpoints.checkpoint import Checkpoint, flat_settings
from vqa_enrich.vision.encoder import TunedEncoder


def recipes(task):
    """`large` differs from the default in its encoder alone, which these tests replace."""
    return sorted(path.stem for path in (CONF / task).iterdir() if path.stem != "large")


def options(prefix, **values):
    return [f"--{prefix}.{name.replace('__', '.')}={value}" for name, value in values.items()]


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    # No two of these captions have the same words, which attention couldn't tell apart.
    write_scenes(folder, ["coco", "vqa1"], {"train": 4, "val": 2}, seed=1)
    return folder


@pytest.fixture
def recipe_args(few, encoder, cnn, vit, bert, request, tmp_path):
    def args(task, recipe, epochs, *overrides):
        network = {
            "encoder__name": {"default": encoder, "no_image": encoder, "transformer": encoder, "vit_bert": vit}.get(
                recipe, cnn
            )
        }
        if task == "captioner":
            network |= {"decoder__width": 32, "decoder__heads": 2, "decoder__pretrained": bert, "decoder__dropout": 0}
            network |= {"min_word_count": 1} | {f"decoder__{part}_dropout": 0 for part in ("feature", "cell", "word")}
        else:
            network |= {
                "encoder__grid": 4,
                "width": 64,
                "dropout": 0,
                "text_dropout": 0,
                "hidden_dropout": 0,
            }
            if "knowledge" in f"{recipe}{overrides}":  # the others then run without Java too
                network["knowledge__index"] = request.getfixturevalue("index")
            network |= {"sentence__name": bert} if recipe in ("default", "no_image") else {}
            for text in ("question", "caption"):
                network |= {f"{text}__width": 32, f"{text}__word_width": 32, f"{text}__dropout": 0}
        return [
            *("fit", "-c", str(CONF / task / f"{recipe}.yaml"), "-c", data_config("vqa1" if task == "vqa" else "coco")),
            *options("model.network", **network),
            *options("data", root=few, download=False, batch_size=4),
            *options("trainer", accelerator="cpu", precision="32-true", default_root_dir=tmp_path / "runs"),
            *options("trainer", max_epochs=epochs, check_val_every_n_epoch=epochs, enable_progress_bar=False),
            *map(str, overrides),
        ]

    return args


def reuse(cli, run, command, *overrides):
    folder = run.run_folder()
    return cli(command, "-c", folder / "config.yaml", "--ckpt_path", folder / "checkpoints/best.ckpt", *overrides).ok()


def validated_and_predicted(cli, run):
    """The file of predictions on the training split."""
    assert reuse(cli, run, "validate").table() == run.table()
    return Path(reuse(cli, run, "predict", "--data.predict_split=train").out.strip())


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def machine(request):
    """On a GPU, in the precision that a run would pick."""
    return [] if request.param == "cpu" else options("trainer", accelerator="cuda", precision="null")


@pytest.mark.parametrize("recipe", recipes("captioner"))
def test_a_captioner_recipe_overfits_four_scenes(cli, recipe_args, few, recipe, machine):
    faster = options("model.optimization", learning_rate=0.01, step_epochs=50)
    results = validated_and_predicted(cli, cli(*recipe_args("captioner", recipe, 150, *faster, *machine)))
    scores = cli("score", "captions", results, few / "coco/annotations/captions_train2014.json", "--json").json()
    assert scores["bleu4"] == pytest.approx(100)


@pytest.mark.parametrize("recipe", recipes("vqa"))
def test_a_vqa_recipe_overfits_four_scenes(cli, recipe_args, few, recipe, machine):
    captions = [] if recipe not in recipes_with_captions() else [f"--model.captions={caption_files(few)}"]
    faster = (
        []
        if recipe not in ("default", "no_image", "hierarchical_coattention")
        else ["--model.optimization.learning_rate=0.004"]
    )
    run = cli(*recipe_args("vqa", recipe, 200, *captions, *faster, *machine))
    results = validated_and_predicted(cli, run)
    accuracy = cli("score", "vqa", results, few / "vqa1/mscoco_train2014_annotations.json", "--json").json()["overall"]

    examples = VQADataModule(root=few).split("train").examples
    if recipe in ("question_only", "no_image"):  # it can do no better than each question's commonest answer
        asked = [(q.text, q.answers[0]) for _, questions in examples for q in questions]
        best = sum(max(asked.count(pair) for pair in asked if pair[0] == text) for text in dict(asked))
        assert accuracy == pytest.approx(100 * best / len(asked)) and accuracy < 90
    else:
        assert accuracy >= 95

    model, (photo, questions) = vqa_enrich.load(run.run_folder() / "checkpoints/best.ckpt"), examples[0]
    caption = json.loads((few / "coco/annotations/captions_train2014.json").read_text())["annotations"][0]["caption"]
    answers = [model.ask(photo.path, q.text, caption=caption if captions else None).answer for q in questions]
    assert answers == [row["answer"] for row in json.loads(results.read_text())[: len(answers)]]


def recipes_with_captions():
    return ["default", *(recipe for recipe in recipes("vqa") if "caption" in recipe)]


def caption_files(root):
    return json.dumps([str(root / f"coco/annotations/captions_{split}2014.json") for split in ("train", "val")])


@pytest.mark.parametrize("fine_tune", [False, True])
@pytest.mark.parametrize("recipe", ["cnn_lstm", "vit_bert"])
def test_any_captioner_plugs_into_a_vqa_recipe(cli, recipe_args, few, recipe, fine_tune):
    run = cli(*recipe_args("captioner", recipe, 3, f"--model.network.fine_tune_encoder={fine_tune}"))
    captioner = run.run_folder() / "checkpoints/best.ckpt"
    both = [f"--model.captioner={captioner}", "--model.network.use_knowledge=true"]
    vqa = cli(*recipe_args("vqa", "nmn_caption", 1, *both)).run_folder() / "checkpoints/best.ckpt"
    predicted = json.loads(Path(reuse(cli, run, "predict", "--data.predict_split=val").out.strip()).read_text())
    answer = cli("ask", vqa, min((few / "coco/val2014").iterdir()), "Is the circle red?", "--json").json()
    assert (answer["caption"], answer["articles"][0]) == (predicted[0]["caption"], "Circle")


@pytest.mark.parametrize("recipe", ["cnn_lstm", "vit_bert"])
def test_a_fine_tuned_encoder_trains_in_train_mode_and_is_stored(recipe_args, recipe, tmp_path):
    modes = set()

    def note_mode(module, *_):
        if torch.is_grad_enabled() and isinstance(module, torch.nn.Conv2d):
            modes.add(module.training)

    with torch.nn.modules.module.register_module_forward_hook(note_mode):
        train(recipe_args("captioner", recipe, 2, "--model.network.fine_tune_encoder=true", "--run.name=a"))
    stored = Checkpoint.read(tmp_path / "runs/a/checkpoints/best.ckpt")
    before = dict(TunedEncoder(stored.settings().encoder).named_parameters())
    moved = [not torch.equal(weight, stored.weights[f"encoder.{name}"]) for name, weight in before.items()]
    assert True in modes and sum(moved) > len(moved) / 2


def gradients_alone_and_shared(cli, on_ranks, args, ranks, batch_size, folder):
    def saved_in(name):
        callback = {"class_path": "tests.processes.SaveGradients", "init_args": {"path": str(folder / name)}}
        return f"--trainer.callbacks={json.dumps(callback)}"

    cli(*args, f"--data.batch_size={ranks * batch_size}", saved_in("alone")).ok()
    for outcome in on_ranks(ranks, *args, f"--data.batch_size={batch_size}", saved_in("shared")):
        outcome.ok()
    return torch.load(folder / "alone"), torch.load(folder / "shared")


@pytest.mark.parametrize(("task", "recipe"), [(task, name) for task in ("captioner", "vqa") for name in recipes(task)])
def test_two_ranks_get_the_gradients_of_one(cli, on_ranks, recipe_args, few, tmp_path, task, recipe):
    captions = [f"--model.captions={caption_files(few)}"] if task == "vqa" and recipe in recipes_with_captions() else []
    # One image a rank, so that their layouts and lengths differ. The rate keeps both runs at the same weights.
    args = recipe_args(task, recipe, 1, "--model.optimization.learning_rate=1e-12", *captions)
    # Two things are drawn by the batch, as dropout is: the boxes' lessons, and the other photo of a presupposition.
    args += ["--data.boxes=false"] * (task == "vqa")
    alone, shared = gradients_alone_and_shared(cli, on_ranks, args, 2, 1, tmp_path)
    alone, shared = (
        [{k: v for k, v in step.items() if "presupposition" not in k} for step in run] for run in (alone, shared)
    )
    assert len(alone) == 2
    torch.testing.assert_close(shared, alone, rtol=1e-3, atol=1e-5)


def test_a_rank_with_no_image_in_the_last_step_adds_nothing(cli, on_ranks, recipe_args, tmp_path):
    args = recipe_args("captioner", "default", 1, "--model.optimization.learning_rate=1e-12")
    torch.testing.assert_close(*gradients_alone_and_shared(cli, on_ranks, args, 3, 1, tmp_path), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "option"),
    [
        ("vit_bert", "--model.network.fine_tune_encoder=true"),
        ("cnn_lstm", "--model.network.fine_tune_encoder=true"),
        ("default", "--model.self_critical.share=0.7"),
    ],
)
def test_two_ranks_fine_tune_and_train_on_rewards(on_ranks, recipe_args, recipe, option):
    each_step = ["--data.batch_size=1", "--trainer.log_every_n_steps=1"]
    first, second = on_ranks(2, *recipe_args("captioner", recipe, 3, option, *each_step))
    assert first.scores()["val"]["count/cider"] == 2 and second.ok().out == ""
    assert bool(logged(first.run_folder(), "train/reward")) == (recipe == "default")
    moments = torch.load(first.run_folder() / "checkpoints/last.ckpt")["optimizer_states"][0]["state"].values()
    assert sum(bool(moment["exp_avg"].any()) for moment in moments) > 0.8 * len(moments)


def test_a_blind_model_encodes_no_image_and_a_frozen_one_stores_no_encoder(cli, recipe_args, cold_cache):
    cli(*recipe_args("vqa", "question_only", 1)).ok()
    assert {folder.name for folder in cold_cache.iterdir()} == {"digests", "looks"}
    weights = Checkpoint.read(
        cli(*recipe_args("captioner", "cnn_lstm", 1)).run_folder() / "checkpoints/best.ckpt"
    ).weights
    assert {name.split(".")[0] for name in weights} == {"standardize", "decoder", "repeat_costs"}


def test_the_step_schedule_and_weight_penalty_are_the_papers(recipe_args):
    module = train(recipe_args("captioner", "vit_bert", 11)).model
    (optimizer,) = module.trainer.optimizers
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([1e-4 * 0.9**2] * 2)

    weight = module.network.decoder.head[0].weight
    (expected,) = torch.autograd.grad(0.0004 * weight.square().sum(), weight)
    optimizer.zero_grad()
    optimizer.state.clear()
    weight.grad = torch.zeros_like(weight)
    optimizer.step()
    torch.testing.assert_close(optimizer.state[weight]["exp_avg"] / 0.1, expected, atol=0, rtol=1e-4)


def test_settings_that_the_pretrained_bert_cannot_fill(cli, recipe_args, vit, cold_cache):
    for setting, cause in [
        ("layers=4", "3 at most"),
        ("width=64", "width=32"),
        (f"pretrained={vit}", "not built like"),
    ]:
        assert cause in cli(*recipe_args("captioner", "vit_bert", 1, f"--model.network.decoder.{setting}")).error()
    assert not cold_cache.exists()


def test_a_recipe_of_ones_own_builds_on_a_base(cli, recipe_args, tmp_path):
    mine, other = tmp_path / "mine.yaml", tmp_path / "other.yaml"
    mine.write_text("base: other.yaml\ntrainer: {log_every_n_steps: 7}")
    other.write_text("base: vqa/nmn_measure.yaml\ntrainer: {log_every_n_steps: 3}")
    args = recipe_args("vqa", "nmn", 1)
    args[2] = mine
    saved = yaml.safe_load((cli(*args).run_folder() / "config.yaml").read_text())
    layout = saved["model"]["init_args"]["network"]["layout"]
    assert (layout["parse"], layout["measure"], saved["trainer"]["log_every_n_steps"]) == ("short", "count", 7)
    assert not saved.get("base")
    for base, cause in [("mine.yaml", "among its own bases"), ("absent.yaml", "absent.yaml, which is no file")]:
        other.write_text(f"base: {base}")
        assert cause in cli(*args).error()


def test_training_goes_on_only_with_the_checkpoints_optimiser(cli, recipe_args, evaluate, few):
    run = cli(*recipe_args("vqa", "nmn", 1))
    assert "config.yaml" in evaluate("fit", run.run_folder() / "checkpoints/best.ckpt", f"--data.root={few}").error()
    longer = reuse(cli, run, "fit", "--trainer.max_epochs=2").run_folder()
    assert torch.load(longer / "checkpoints/best.ckpt")["epoch"] == 1


@pytest.mark.parametrize(("task", "recipe"), [(task, name) for task in ("captioner", "vqa") for name in recipes(task)])
def test_a_recipe_spells_out_every_value_of_its_model(capsys, task, recipe):
    with pytest.raises(SystemExit):
        main(["fit", "--config", f"{task}/{recipe}", "--print_config"])
    used = flat_settings(yaml.safe_load(capsys.readouterr().out)["model"]["init_args"])
    files = (option.removeprefix("--config=") for option in with_config_files(["-c", f"{task}/{recipe}"]))
    written = {name for file in files for name in flat_settings(read_config(file)["model"]["init_args"])}
    filled_in = {f"network.{name}" for name in ("encoder.revision", "sentence.revision", "sentence.width")}
    filled_in |= {"network.knowledge.fingerprint", "network.knowledge.width", "captioner", "captions"}
    filled_in |= {"network.replier.revision", "network.replier.title"}
    of_captioners = {"optimization.encoder_rate", "optimization.grounding_rate"} if task == "vqa" else set()
    assert len(used) > 30 and used.keys() - written <= filled_in | of_captioners


def test_a_checkpoint_beats_a_recipes_spelt_out_values_but_not_its_own_parts(cli, recipe_args):
    trained = cli(*recipe_args("vqa", "nmn", 1, "--model.network.knowledge.articles=5")).run_folder()
    start = f"--start_from={trained / 'checkpoints/best.ckpt'}"
    again = cli(*recipe_args("vqa", "nmn", 1, start)).run_folder()
    assert Checkpoint.read(again / "checkpoints/trained.ckpt").settings().knowledge.articles == 5
    assert "network.use_caption=False" in cli(*recipe_args("vqa", "nmn_caption", 1, start)).error()
