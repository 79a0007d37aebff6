import bz2
import hashlib
import io
import json
import random
import re
import socket
import zipfile
from collections import defaultdict

import pytest

from data_modules.downloads.checksums import PUBLISHED_MD5
from tests.servers import QuietHandler, on_loopback

FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/"
COCO, VQA = "http://images.cocodataset.org/", "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/"
OKVQA = "https://okvqa.allenai.org/static/data/"
# Each official zip: the folder that it is unpacked in, and what we need of it.
OFFICIAL = {
    FLICKR8K + "Flickr8k_Dataset.zip": "flickr8k Flicker8k_Dataset",
    FLICKR8K + "Flickr8k_text.zip": "flickr8k Flickr8k.token.txt Flickr_8k.trainImages.txt Flickr_8k.devImages.txt "
    "Flickr_8k.testImages.txt",
    COCO + "zips/train2014.zip": "coco train2014",
    COCO + "zips/val2014.zip": "coco val2014",
    COCO + "zips/test2014.zip": "coco test2014",
    COCO + "zips/test2015.zip": "coco test2015",
    COCO + "annotations/annotations_trainval2014.zip": "coco annotations/captions_train2014.json "
    "annotations/captions_val2014.json annotations/instances_train2014.json annotations/instances_val2014.json",
    COCO + "annotations/image_info_test2014.zip": "coco annotations/image_info_test2014.json",
    VQA + "Questions_Train_mscoco.zip": "vqa1 OpenEnded_mscoco_train2014_questions.json",
    VQA + "Questions_Val_mscoco.zip": "vqa1 OpenEnded_mscoco_val2014_questions.json",
    VQA + "Questions_Test_mscoco.zip": "vqa1 OpenEnded_mscoco_test2015_questions.json",
    VQA + "Annotations_Train_mscoco.zip": "vqa1 mscoco_train2014_annotations.json",
    VQA + "Annotations_Val_mscoco.zip": "vqa1 mscoco_val2014_annotations.json",
    VQA + "v2_Questions_Train_mscoco.zip": "vqa2 v2_OpenEnded_mscoco_train2014_questions.json",
    VQA + "v2_Questions_Val_mscoco.zip": "vqa2 v2_OpenEnded_mscoco_val2014_questions.json",
    VQA + "v2_Questions_Test_mscoco.zip": "vqa2 v2_OpenEnded_mscoco_test2015_questions.json",
    VQA + "v2_Annotations_Train_mscoco.zip": "vqa2 v2_mscoco_train2014_annotations.json",
    VQA + "v2_Annotations_Val_mscoco.zip": "vqa2 v2_mscoco_val2014_annotations.json",
    OKVQA + "OpenEnded_mscoco_train2014_questions.json.zip": "okvqa OpenEnded_mscoco_train2014_questions.json",
    OKVQA + "OpenEnded_mscoco_val2014_questions.json.zip": "okvqa OpenEnded_mscoco_val2014_questions.json",
    OKVQA + "mscoco_train2014_annotations.json.zip": "okvqa mscoco_train2014_annotations.json",
    OKVQA + "mscoco_val2014_annotations.json.zip": "okvqa mscoco_val2014_annotations.json",
}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tree(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name[0] != "."}


class Mirror(QuietHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path[1:], self.headers["Range"]))
        if (content := self.server.zips.get(self.path[1:])) is None:
            return self.send_error(404)
        if faults := self.server.faults[self.command]:
            return self.send_error(status) if (status := faults.pop(0)) else self.close_request()
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and self.server.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        return content[start:]

    def do_GET(self):
        self.wfile.write((self.do_HEAD() or b"")[: self.server.cut_after])

    def close_request(self):
        self.connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("data_modules.downloads.fetching._PAUSES_SECONDS", [0] * 4)


@pytest.fixture
def server(root, pauses):
    """Serves the generated data sets as the official zips."""
    contents = defaultdict(dict)
    for url, listing in OFFICIAL.items():
        folder, *members = listing.split()
        for path in (root / folder / member for member in members):
            for file in path.iterdir() if path.is_dir() else [path]:
                contents[url.split("/")[-1]][str(file.relative_to(root / folder))] = file.read_bytes()
    contents["Flickr8k_Dataset.zip"]["__MACOSX/junk"] = random.randbytes(200_000)
    with on_loopback(Mirror) as httpd:
        httpd.zips = {name: zipped(files) for name, files in contents.items()}
        httpd.requests, httpd.cut_after, httpd.ranges = [], None, True
        httpd.faults = {"HEAD": [], "GET": []}  # statuses to give first, each with a web page. 0 drops the line.
        yield httpd


@pytest.fixture
def download(cli, server, tmp_path):
    return lambda *args: cli("download", *args, "--root", tmp_path / "data", "--mirror", server.url)


def test_every_data_set_arrives_whole_and_only_once(download, server, root, tmp_path):
    for dataset in ("flickr8k", "coco", "vqa1", "vqa2", "okvqa") * 2:
        download(dataset, "--test").ok()
    assert tree(tmp_path / "data") == tree(root)
    twice = "annotations_trainval2014.zip"  # only what is wanted is unpacked: the captions, and later the boxes
    assert sorted(name for method, name, _ in server.requests if method == "GET") == sorted([*server.zips, twice])


def test_with_downloads_off_the_errors_give_the_official_addresses(fit, evaluate, captioner, vqa, tmp_path):
    empty, errors = f"--data.root={tmp_path / 'empty'}", ""
    for dataset, model in {"flickr8k": captioner, "coco": captioner, "vqa1": vqa, "vqa2": vqa, "okvqa": vqa}.items():
        errors += fit(dataset, empty).error()
        errors += evaluate("predict", model, f"--dataset={dataset}", empty).error()
    assert set(re.findall(r"Put (\S+) in", errors)) == set(OFFICIAL)


def test_fit_fetches_what_it_needs_and_states_the_size_first(fit, server, tmp_path):
    log = (
        fit("coco", f"--data.root={tmp_path / 'data'}", "--data.download=true", f"--data.mirror={server.url}").ok().err
    )
    assert log.index("Downloading ") < log.index("train2014.zip: ")
    assert "train2014.zip (" in log and "kB)" in log
    assert [method for method, *_ in server.requests] == ["HEAD"] * 3 + ["GET"] * 3
    assert not (tmp_path / "data/coco/test2014").exists()


def test_a_download_outlasts_refusals_cuts_and_web_pages(download, server, root, tmp_path):
    server.cut_after, server.faults = 70_000, {"HEAD": [405, 0], "GET": [503, 0, 200]}
    assert "size unknown" in download("flickr8k", "--test").ok().err
    assert tree(tmp_path / "data/flickr8k") == tree(root / "flickr8k")
    assert ("GET", "Flickr8k_Dataset.zip", "bytes=131072-") in server.requests


def test_a_file_that_is_absent_or_damaged_is_not_tried_again_or_kept(download, server, tmp_path):
    assert "404" in download("dbpedia").error() and [method for method, *_ in server.requests].count("GET") == 1
    for content in (b"<html>Sign in</html>", bz2.compress(random.randbytes(999))[:-9]):
        server.zips["instance_types_en.ttl.bz2"] = content
        assert "came damaged" in download("dbpedia").error() and not list(tmp_path.rglob("*.bz2*"))


def test_a_zip_is_unpacked_only_if_it_has_its_published_checksum(download, server, root, tmp_path, monkeypatch):
    assert set(PUBLISHED_MD5) == {url for url in OFFICIAL if url.startswith((COCO, FLICKR8K))}
    for name in ("Flickr8k_Dataset.zip", "Flickr8k_text.zip"):
        monkeypatch.setitem(PUBLISHED_MD5, f"{server.url}/{name}", hashlib.md5(server.zips[name]).hexdigest())
    whole, folder = server.zips[name], tmp_path / "data/flickr8k"
    server.zips[name] += b"!"
    assert "not the published" in download("flickr8k", "--test").error() and not list(folder.glob("*.txt"))
    (folder / f"{name}.unverified").unlink()
    server.zips[name] = whole
    download("flickr8k", "--test").ok()
    assert tree(folder) == tree(root / "flickr8k")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_gets_no_further_resumes_in_the_next_run(download, server, root, tmp_path, ranges):
    server.cut_after, server.ranges = 150_000, False
    assert "a new run resumes" in download("flickr8k").error()
    assert not (tmp_path / "data/flickr8k/Flicker8k_Dataset").exists()
    kept = (tmp_path / "data/flickr8k/Flickr8k_Dataset.zip.part").stat().st_size
    server.cut_after, server.ranges = None, ranges
    download("flickr8k", "--test").ok()
    assert kept > 100_000 and ("GET", "Flickr8k_Dataset.zip", f"bytes={kept}-") in server.requests
    assert tree(tmp_path / "data/flickr8k") == tree(root / "flickr8k")


def test_offline_the_error_names_the_files_and_their_places(cli, tmp_path, pauses):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        error = cli("download", "vqa1", "--root", tmp_path, "--mirror", mirror).error()
    assert "cannot be reached" in error
    assert f"Questions_Val_mscoco.zip in {tmp_path / 'vqa1'}" in error
    assert f"train2014.zip in {tmp_path / 'coco'}" in error


def test_a_users_zip_is_unpacked_and_kept_and_no_file_is_replaced(download, server, tmp_path):
    folder = tmp_path / "data/flickr8k"
    folder.mkdir(parents=True)
    (folder / "Flickr8k.token.txt").write_text("mine")
    for name in ("Flickr8k_text.zip", "Flickr8k_Dataset.zip"):
        (folder / name).write_bytes(server.zips[name])
    download("flickr8k").ok()
    assert server.requests == []
    assert (folder / "Flickr8k.token.txt").read_text() == "mine"
    assert (folder / "Flickr8k_text.zip").exists() and (folder / "Flickr_8k.devImages.txt").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"Flicker8k_Dataset/../../../escaped": "x"}), "points outside"),
        (zipped({"other.txt": "x"}), "has no Flicker8k_Dataset"),
        (b"<html>Sign in</html>", "not a zip"),
    ],
    ids=["escaping", "other content", "a web page"],
)
def test_a_bad_zip_is_refused_and_leaves_nothing(download, server, tmp_path, content, cause):
    server.zips["Flickr8k_Dataset.zip"] = content
    assert cause in download("flickr8k").error()
    assert [path for path in tmp_path.rglob("*") if "Dataset" in path.name or path.name == "escaped"] == []


def test_a_knowledge_fit_fetches_dbpedia_and_resumes_a_broken_download(fit, server, own_root, tmp_path):
    line = '<http://dbpedia.org/resource/{0}> <http://dbpedia.org/ontology/abstract> "A {0} is a shape."@en .\n'
    typed = "<http://dbpedia.org/resource/Square> a <http://dbpedia.org/ontology/Film> .\n"
    padding = f"# {random.Random(0).randbytes(100_000).hex()}\n"
    server.zips["instance_types_en.ttl.bz2"] = bz2.compress(typed.encode())
    server.zips["long_abstracts_en.ttl.bz2"] = bz2.compress(
        f"{line.format('Circle')}{padding}{line.format('Square')}".encode()
    )
    options = [f"--data.root={own_root}", "--model.network.use_knowledge=true", "--model.network.use_caption=false"]
    assert "long_abstracts_en.ttl.bz2 in" in fit("vqa1", *options).error()
    options += ["--data.download=true", f"--data.mirror={server.url}"]
    server.cut_after = 70_000
    fit("vqa1", *options).ok()
    assert server.requests[-1] == ("GET", "long_abstracts_en.ttl.bz2", "bytes=65536-")
    manifest = json.loads((tmp_path / "runs/index/index.json").read_text())
    assert (manifest["articles"], manifest["dropped"]) == (1, 1) and re.fullmatch(r"\d+\.\d+\.\d+", manifest["lucene"])


def test_a_run_on_some_photos_fetches_those_alone(fit, download, server, root, tmp_path, monkeypatch):
    def photos_fetched():
        return [name for method, name, _ in server.requests if method == "GET" and name.endswith(".jpg")]

    monkeypatch.setattr("data_modules.public._LEAST_SCORED", 5)
    photos = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in root.glob("coco/*2014/*.jpg")}
    options = [f"--data.root={tmp_path / 'data'}", f"--data.mirror={server.url}", "--data.download=true"]
    server.zips |= dict.fromkeys(photos, b"<html>Log in</html>")
    assert ".jpg failed" in fit("coco", *options, "--data.photos=20").error() and not list(tmp_path.rglob("*.jpg*"))

    server.zips |= photos
    server.requests.clear()
    run = fit("coco", *options, "--data.photos=20")
    assert run.scores()["val"]["count/cider"] == 5 and len(photos_fetched()) == 25
    assert "about 30 photos" in fit("vqa1", *options, "--data.photos=30").ok().err
    assert len(photos_fetched()) == len(set(photos_fetched())) == 36
    assert not {"train2014.zip", "val2014.zip"} & {name for _, name, _ in server.requests}
    download("coco").ok()
    assert tree(tmp_path / "data/coco/train2014") == tree(root / "coco/train2014")
