import errno
import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from data_modules.cache.disk import DiskCache
from data_modules.cache.identities import content_digests
from data_modules.cache.table import Table
from tests.processes import same_weights, weights_in
from vqa_enrich import locks
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.settings import EncoderSettings

pytestmark = pytest.mark.usefixtures("cold_cache")


def features(folder, paths, **options):
    encoder = FrozenEncoder(EncoderSettings(str(folder), **options), torch.device("cpu"))
    return PhotoFiles(paths, content_digests(paths)).features(encoder, DiskCache()).read(range(len(paths))), encoder


def doubled(keys):
    return (2 * key.encode() for key in keys)


def test_an_interrupted_fill_keeps_its_finished_batches():
    def compute(keys):
        yield from doubled(keys[:3])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Table("kind", {}).fill(["a", "bb", "ccc", "dddd"], compute, 2, "")
    table = Table("kind", {})
    assert (table.missing(["a", "bb", "ccc", "ccc"]), table["bb"]) == (["ccc"], b"bbbb")


@pytest.mark.parametrize("suffix", ["values", "index"])
def test_a_torn_entry_counts_as_missing_and_is_filled_again(suffix):
    table = Table("kind", {})
    table.fill(["a", "bb"], doubled, 2, "")
    (file,) = table.folder.glob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:-1])
    table = Table("kind", {})
    assert table.missing(["a", "bb"]) == ["bb"]
    table.fill(["a", "bb"], doubled, 2, "")
    assert (table["a"], table["bb"]) == (b"aa", b"bbbb")


def test_writers_with_overlapping_keys_compute_each_once():
    computed = []

    def fill(first):
        def compute(keys):
            computed.extend((key, first) for key in keys)
            time.sleep(0.01)
            return doubled(keys)

        table, keys = Table("kind", {}), list(map(str, range(first, first + 600)))
        table.fill(keys, compute, 4, "")
        return [table[key] for key in keys] == list(doubled(keys))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(fill, [0, 100, 200]))
    assert sorted(int(key) for key, _ in computed) == list(range(800))
    assert len({writer for key, writer in computed if 200 <= int(key) < 600}) == 3


def test_an_image_that_changes_during_a_fill_is_not_stored(encoder, photos, tmp_path):
    path = Path(shutil.copy(photos[0], tmp_path / "photo.jpg"))
    digests = content_digests([path])
    shutil.copy(photos[1], path)
    frozen = FrozenEncoder(EncoderSettings(str(encoder)), torch.device("cpu"))
    with pytest.raises(UserError, match=r"photo\.jpg changed"):
        PhotoFiles([path], digests).features(frozen, DiskCache())
    assert Table("features", frozen.identity).missing(digests) == digests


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
    stored = PhotoFiles(photos, content_digests(photos)).features(frozen, DiskCache())
    first = stored.read([0])
    sent = pickle.dumps(stored)
    assert len(sent) < first.nbytes
    assert torch.equal(pickle.loads(sent).read([0]), first)


def test_all_splits_and_encoders_must_fit_before_any_is_encoded(fit, captioner, cold_cache, monkeypatch):
    needed = 113 * 48 * 2 * (17 + 5)  # images, channels, bytes, and the rows of the captioner's grid and of ours
    usage, args = shutil.disk_usage(captioner), [f"--model.captioner={captioner}", "--model.network.encoder.grid=2"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed - 1))
    assert re.search(r"113 images need 239kB.*VQA_ENRICH_CACHE", fit("vqa1", *args).error())
    assert not (cold_cache / "features").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed))
    fit("vqa1", *args).ok()


@pytest.mark.parametrize("suffix", ["values", "index"])
def test_damage_anywhere_in_a_file_costs_its_entries_alone(suffix):
    keys = [f"key {number}" for number in range(200)]
    Table("kind", {}).fill(keys, doubled, 50, "")
    (file,) = Table("kind", {}).folder.glob(f"*.{suffix}")
    content, computed = bytearray(file.read_bytes()), []
    for place in range(7, len(content), 331):
        content[place] ^= 1
    file.write_bytes(content)
    for _ in range(2):
        table = Table("kind", {})
        table.fill(keys, lambda new: computed.extend(new) or doubled(new), 50, "")
        assert [table[key] for key in keys] == list(doubled(keys))
    assert len(computed) == len(range(7, len(content), 331))


def test_a_damaged_cache_trains_the_same_weights(fit, captioner, cold_cache):
    clean = weights_in(fit("vqa1", f"--model.captioner={captioner}").run_folder())
    for file in cold_cache.rglob("*.values"):
        with file.open("r+b") as values:
            values.seek(file.stat().st_size // 2)
            values.write(b"\xff" * min(4096, file.stat().st_size // 4))
    assert same_weights(weights_in(fit("vqa1", f"--model.captioner={captioner}").run_folder()), clean)


def test_anothers_values_are_found_where_stat_is_stale_as_on_nfs(cold_cache, monkeypatch):
    ours, stat = Table("kind", {}), os.stat
    Table("kind", {}).store({"key": b"value"})
    monkeypatch.setattr(os, "stat", lambda *a, **k: os.stat_result((*stat(*a, **k)[:6], 0, 0, 0, 0)))
    ours.refresh()
    assert ours["key"] == b"value"


def test_without_flock_a_live_holder_keeps_its_lock_and_another_hosts_dead_one_does_not(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
    hold = "import filelock, socket, sys; socket.gethostname = lambda: 'other-node'; "
    hold += "lease = filelock.SoftFileLease(sys.argv[1], lease_duration=2); lease.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, tmp_path / "lock"], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(TimeoutError):
            locks.lock_of(tmp_path / "lock").acquire(timeout=3)
        holder.kill()
    assert (tmp_path / "lock").exists()
    with locks.lock_of(tmp_path / "lock").acquire(timeout=60) as lock:
        assert lock.is_locked
