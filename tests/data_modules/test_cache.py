import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import torch

from data_modules.cache import Table
from data_modules.features import cached_features, content_digests
from vqa_enrich.errors import UserError
from vqa_enrich.vision.encoder import EncoderSettings, FrozenEncoder

pytestmark = pytest.mark.usefixtures("cold_cache")


def features(folder, paths, **options):
    encoder = FrozenEncoder(EncoderSettings(str(folder), **options), torch.device("cpu"))
    return cached_features(encoder, paths, content_digests(paths)).read(range(len(paths))), encoder


def test_an_interrupted_fill_keeps_its_finished_batches():
    def batches():
        yield {"a": b"1", "b": b"22"}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Table("kind", {}).write(batches())
    table = Table("kind", {})
    assert (table.missing("abcc"), table["b"]) == (["c"], b"22")


@pytest.mark.parametrize("suffix", ["values", "index"])
def test_a_torn_entry_counts_as_missing(suffix):
    table = Table("kind", {})
    table.write([{"a": b"first", "b": b"second"}])
    (file,) = table.folder.glob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:-1])
    assert Table("kind", {}).missing("ab") == ["b"]


def test_processes_share_a_table():
    shards = [[{f"{shard}-{n}": f"{shard}{n}".encode()} for n in range(30)] for shard in "xy"]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(Table("kind", {}).write, shards))
    table = Table("kind", {})
    assert all(table[key] == value for shard in shards for batch in shard for key, value in batch.items())


def test_cached_features_are_the_encoders(encoder, photos):
    features(encoder, photos[3:8])
    cached, frozen = features(encoder, [*photos, photos[0]])
    torch.testing.assert_close(cached, torch.cat(list(frozen.encode([*photos, photos[0]]))), atol=0.05, rtol=0.02)


def test_a_changed_image_is_encoded_again(encoder, photos, tmp_path):
    path = shutil.copy(photos[0], tmp_path / "photo.jpg")
    before, _ = features(encoder, [path])
    shutil.copy(photos[1], path)
    after, _ = features(encoder, [path, photos[1]])
    assert torch.equal(after[0], after[1]) and not torch.equal(after[0], before[0])


def test_another_encoder_or_setting_gets_no_stale_entry(make_encoder, photos):
    folder = make_encoder(1)
    seen = [
        features(folder, photos[:1], **{"precision": "float32"} | change)[0]
        for change in ({}, {"grid": 2}, {"image_size": 64}, {"precision": "bfloat16"})
    ]
    shutil.copytree(make_encoder(2), folder, dirs_exist_ok=True)
    seen.append(features(folder, photos[:1], precision="float32")[0])
    assert len({tensor.numpy().tobytes() for tensor in seen}) == 5


def test_workers_are_sent_no_features(encoder, photos):
    frozen = FrozenEncoder(EncoderSettings(str(encoder)), torch.device("cpu"))
    stored = cached_features(frozen, photos, content_digests(photos))
    first = stored.read([0])
    sent = pickle.dumps(stored)
    assert len(sent) < first.nbytes
    assert torch.equal(pickle.loads(sent).read([0]), first)


def test_features_that_will_not_fit_are_refused_first(encoder, photos, monkeypatch):
    usage = shutil.disk_usage(encoder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(UserError, match=r"17 images need 81\.6kB.*VQA_ENRICH_CACHE"):
        features(encoder, photos)
