"""Generated scenes, tiny pretrained models built like the real ones, and the default recipes trained once on them."""

import contextlib
import io
import json
import os
import shutil
from pathlib import Path

# These are read on import. Tiny models gain nothing from threads, and the tests run side by side.
os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.update(HF_HUB_ETAG_TIMEOUT="10", HF_HUB_DOWNLOAD_TIMEOUT="10")  # the machine's are for its own network
os.environ["HF_HUB_CACHE"] = str(Path(__file__).parent / "released/format_1/hub")

import pytest
import torch
from hypothesis import settings

from data_modules.synthetic.files import write_scenes
from data_modules.synthetic.scenes import COLORS, SHAPES
from lightning_app.main import main
from tests.own_files import write_own_files
from tests.processes import Outcome, Process, impatience, places
from tests.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cli():
    def run(*args):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(arg) for arg in args])
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a command in a process of its own. None outlives the test."""
    started = []

    def run(*args, env=None, prelude=None):
        started.append(Process(args, tmp_path / f"process-{len(started)}", env or {}, prelude))
        return started[-1]

    yield run
    for process in started:
        process.kill()


@pytest.fixture
def on_ranks(start):
    """Runs a command on gloo processes, placed as torchrun would place them. Gives each one's outcome."""

    def run(ranks, *args, prelude=None):
        processes = [start(*args, env=place, prelude=prelude) for place in places(ranks)]
        return [process.outcome() for process in processes]

    return run


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VQA_ENRICH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def wandb_home(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VQA_ENRICH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipImageProcessor, SiglipModel

    words = ["pad", "unknown", "yes", "no", "1", "2", "3", *COLORS, *SHAPES]
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()

    def make(seed, width=48):
        tower = {"hidden_size": width, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = SiglipConfig(
            vision_config=tower | {"image_size": 32, "patch_size": 8},
            text_config=tower | {"vocab_size": len(words), "max_position_embeddings": 8},
        )
        folder = tmp_path_factory.mktemp("encoder")
        torch.manual_seed(seed)
        SiglipModel(config).save_pretrained(folder)
        SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
        PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="pad").save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def encoder(make_encoder):
    return make_encoder(0)


@pytest.fixture(scope="session")
def make_timm_model(tmp_path_factory):
    import timm
    from safetensors.torch import save_file

    def make(architecture):
        folder = tmp_path_factory.mktemp(architecture)
        torch.manual_seed(0)
        model = timm.create_model(
            architecture, **({"zero_init_last": False} if "resnet" in architecture else {})
        ).eval()
        config = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg}
        (folder / "config.json").write_text(json.dumps(config))
        save_file(model.state_dict(), folder / "model.safetensors")
        return folder, model

    return make


@pytest.fixture(scope="session")
def cnn(make_timm_model):
    return make_timm_model("test_resnet")[0]


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ViTForImageClassification(ViTConfig(**sizes, image_size=32, patch_size=8)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """Its pieces spell the scenes' captions, some words in two or three."""
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    pieces = "[PAD] unused [UNK] [CLS] [SEP] [MASK] a and there is of on picture white back ##ground draw ##ing"
    pieces = [*pieces.split(), "tri", "##ang", "##le", "circle", "square", *COLORS]
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 3, "num_attention_heads": 2}
    model = BertForMaskedLM(BertConfig(vocab_size=len(pieces), **sizes))
    for weight in model.parameters():  # or all biases and norms would be alike
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    BertTokenizer({piece: place for place, piece in enumerate(pieces)}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def abstracts(tmp_path_factory):
    articles = {
        "Circle": "A circle is a round shape.",
        "Square": "A square is a shape with four equal sides.",
        "Triangle": "A triangle is a shape with three sides.",
        "Shape": "The shape of an object is its outline.",
        "Circle (film)": "Circle is about fifty strangers.",
        "Helmet": "A helmet is a hard hat that protects the head.",
        "Cycling": "Cycling is riding a bicycle. Riders wear a helmet, and a helmet is often law. Buy a helmet.",
        "Pizza": "Pizza is a flat bread, baked with cheese and toppings.",
        "Hot dog": "It is a sausage in a bun.",
        "Dog": "The dog is a pet. A dog pants when it is hot.",
    }
    path = tmp_path_factory.mktemp("abstracts") / "abstracts.jsonl"
    path.write_text("".join(json.dumps({"title": title, "text": text}) + "\n" for title, text in articles.items()))
    return path


@pytest.fixture(scope="session")
def index(cli, abstracts):
    assert "9 articles, and 1 dropped" in cli("index", abstracts, "--out", abstracts.parent / "index").ok().out
    return abstracts.parent / "index"


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_scenes(folder, ["flickr8k", "coco", "vqa1", "vqa2", "okvqa"], {"train": 96, "val": 17, "test": 7})
    return folder


@pytest.fixture
def own_root(root, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(root, tmp_path / "data")


@pytest.fixture(scope="session")
def tiny_config(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("conf") / "tiny.yaml"
    network = {"encoder": {"name": str(encoder), "grid": 4}}
    trainer = {"accelerator": "cpu", "precision": "32-true"}  # bfloat16 only slows so small a network
    path.write_text(json.dumps({"model": {"init_args": {"network": network}}, "trainer": trainer}))
    return path


@pytest.fixture(scope="session")
def fit_args(root, tiny_config, bert):
    sizes = {
        "captioner": ["--model.network.decoder.width=64", "--model.network.search.max_words=16"],
        "vqa": [
            "--model.network.width=64",
            "--model.network.question.width=32",
            "--model.network.modules.find_width=32",
            f"--model.network.sentence.name={bert}",
        ],
    }

    def args(dataset, runs, *overrides):
        """`dataset` is a name, or a table's path."""
        task = "captioner" if dataset in ("flickr8k", "coco") or "caption" in Path(dataset).name else "vqa"
        return [
            *("fit", "--config", f"{task}/default", "--dataset", str(dataset), "--config", str(tiny_config)),
            *(f"--data.root={root}", "--data.download=false", "--data.batch_size=8"),
            *(f"--trainer.default_root_dir={runs}", "--trainer.max_epochs=1", *sizes[task], *map(str, overrides)),
        ]

    return args


@pytest.fixture
def fit(cli, fit_args, tmp_path):
    return lambda dataset, *overrides: cli(*fit_args(dataset, tmp_path / "runs", *overrides))


@pytest.fixture
def evaluate(cli, root, tmp_path):
    """`validate`, `test` or `predict`, given nothing of the training run but its checkpoint."""

    def run(command, checkpoint, *overrides):
        data = [f"--data.root={root}", "--data.download=false", f"--trainer.default_root_dir={tmp_path / 'runs'}"]
        return cli(command, "--ckpt_path", checkpoint, "--trainer.accelerator=cpu", *data, *overrides)

    return run


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def captioner_run(cli, fit_args, runs):
    return cli(*fit_args("coco", runs, "--trainer.max_epochs=20", "--early_stopping.patience=20")).ok()


@pytest.fixture(scope="session")
def captioner(captioner_run, runs):
    return runs / "captioner.ckpt"


@pytest.fixture(scope="session")
def vqa_run(cli, fit_args, runs, captioner):
    schedule = ["--trainer.max_epochs=40", "--early_stopping.patience=40", "--model.optimization.learning_rate=0.005"]
    return cli(*fit_args("vqa1", runs, *schedule)).ok()


@pytest.fixture(scope="session")
def vqa(vqa_run, runs):
    return runs / "vqa.ckpt"


@pytest.fixture(scope="session")
def server(vqa, tmp_path_factory):
    process = Process(["serve", vqa, "--port=0"], tmp_path_factory.mktemp("server") / "log", {}, impatience)
    try:
        yield Server.of(process)
    finally:
        process.kill()


@pytest.fixture(scope="session")
def photos(root):
    return sorted((root / "coco" / "val2014").iterdir())


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A user's folder, with photos/, captions.csv and questions.csv."""
    return write_own_files(tmp_path_factory.mktemp("own"), 24)


@pytest.fixture
def own_copy(own, tmp_path):
    return shutil.copytree(own, tmp_path / "own")
