"""Photos as people have them. Training and inference both read them through `FrozenEncoder`'s reader."""

import io
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import vqa_enrich
from data_modules.synthetic import scenes
from vqa_enrich.errors import UserError
from vqa_enrich.streams import Budget
from vqa_enrich.vision import flattening, images
from vqa_enrich.vision.images import read_pixels, read_preview

SCENE = [scenes.Figure("red", "triangle", 50, 60, 40), scenes.Figure("blue", "circle", 160, 170, 44)]
CLEAN = scenes.draw(SCENE).resize((336, 224), Image.Resampling.NEAREST)
GREY = CLEAN.convert("L")
TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def pixels(source):
    return read_pixels(source, 64, Image.Resampling.BILINEAR).astype(int)


def difference(source, clean=CLEAN):
    return np.abs(pixels(source) - pixels(clean)).mean()


@pytest.mark.parametrize("orientation", TURNS)
@pytest.mark.parametrize(("kind", "tolerance"), [("PNG", 0), ("TIFF", 0), ("JPEG", 1), ("WEBP", 1.5), ("HEIF", 1.5)])
def test_a_turned_photo_is_upright(tmp_path, kind, tolerance, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"exif": exif} if kind == "TIFF" else {"exif": exif.tobytes(), "quality": 95}
    CLEAN.transpose(Image.Transpose[TURNS[orientation]]).save(tmp_path / "photo", kind, **options)
    assert difference(tmp_path / "photo") <= tolerance
    assert difference(Image.open(tmp_path / "photo")) <= tolerance
    preview = read_preview(tmp_path / "photo", 150)
    assert preview.size == (150, 100) and not preview.getexif()


@pytest.mark.parametrize(
    ("saved", "kind", "clean", "tolerance"),
    [
        (GREY, "PNG", GREY.convert("RGB"), 0),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG", GREY, 0),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "TIFF", GREY, 0),
        (CLEAN.quantize(), "PNG", CLEAN, 0),
        (CLEAN.quantize(), "GIF", CLEAN, 0),
        (CLEAN.convert("RGBA"), "PNG", CLEAN, 0),
        (CLEAN.convert("CMYK"), "TIFF", CLEAN, 0),
        (CLEAN.convert("CMYK"), "JPEG", CLEAN, 1.5),
        (CLEAN, "BMP", CLEAN, 0),
        (CLEAN, "AVIF", CLEAN, 1.5),
    ],
)
def test_any_form_gives_the_clean_pixels_whatever_its_name(tmp_path, saved, kind, clean, tolerance):
    saved.save(tmp_path / "été à Paris.JPG", kind)
    assert difference(tmp_path / "été à Paris.JPG", clean) <= tolerance


def spread_over(top, kind, photo=GREY):
    values = np.asarray(photo) / 255 * top
    return (values if np.issubdtype(kind, np.floating) else values.round()).astype(kind)


@pytest.mark.parametrize(
    ("top", "kind", "suffix"),
    [
        *((2**bits - 1, np.uint16, suffix) for bits in (8, 10, 12, 14, 16) for suffix in ("png", "tif", "pgm")),
        (4095, ">u2", "tif"),
        *((top, np.int32, "tif") for top in (255, 4095, 65535, 2**24)),
        *((top, np.float32, "tif") for top in (1, 255, 4095, 65535)),
    ],
)
def test_grey_of_any_depth_gives_the_8_bit_pixels(tmp_path, top, kind, suffix):
    Image.fromarray(spread_over(top, kind)).save(path := tmp_path / f"scan.{suffix}")
    assert difference(path, GREY) == difference(Image.open(path), GREY) == 0


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_colour_of_any_depth_gives_the_8_bit_pixels(tmp_path, bits, encode, mode):
    (tmp_path / "slide").write_bytes(encode(spread_over(2**bits - 1, np.uint16, CLEAN.convert(mode))))
    assert difference(tmp_path / "slide") == difference(Image.open(tmp_path / "slide")) == 0


def test_hot_pixels_and_gaps_set_no_level(tmp_path):
    values = spread_over(4095, np.float32)
    values[0, :3] = 65535, np.nan, np.inf
    Image.fromarray(values).save(tmp_path / "scan.tif")
    assert difference(tmp_path / "scan.tif", GREY) < 0.1


@pytest.mark.parametrize(("least", "span", "kind"), [(-2048, 4000, np.int32), (-2, 5, np.float32), (30000, 900, "u2")])
def test_negative_values_and_a_narrow_band_are_stretched(tmp_path, least, span, kind):
    Image.fromarray((least + spread_over(span, float)).astype(kind)).save(tmp_path / "scan.tif")
    assert difference(tmp_path / "scan.tif", ImageOps.autocontrast(GREY)) < 1


def test_a_tiff_whose_zero_is_white(tmp_path):
    (tmp_path / "a.tif").write_bytes(imagecodecs.tiff_encode(4095 - spread_over(4095, "u2"), photometric="miniswhite"))
    assert difference(tmp_path / "a.tif", GREY) < 1


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "CMYK", "I"])
def test_a_very_large_photo_is_read_by_tiles_to_the_same_picture(tmp_path, monkeypatch, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = CLEAN.quantize() if mode == "P" else CLEAN.convert(mode)
    photo.rotate(90, expand=True).save(tmp_path / "a", "TIFF" if mode in ("CMYK", "I") else "PNG", exif=exif)
    whole = pixels(tmp_path / "a")
    for name, value in {"_MOST_PIXELS_KEPT": 50_000, "_PIXELS_WHEN_SCALED": 20_000, "_TILE_SIDE": 25}.items():
        monkeypatch.setattr(flattening, name, value)
    assert 0 < np.abs(pixels(tmp_path / "a") - whole).mean() < 0.5


def test_threads_decode_no_more_pixels_together_than_the_budget(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "a.png")
    decoding, counts = [], []

    def slowly(image):
        decoding.append(None)
        time.sleep(0.05)
        counts.append(len(decoding))
        decoding.pop()
        return image

    monkeypatch.setattr(images, "flat_image", slowly)
    monkeypatch.setattr(images, "_DECODING", Budget(2 * 336 * 224))
    with ThreadPoolExecutor(8) as threads:
        assert len(list(threads.map(pixels, [tmp_path / "a.png"] * 8))) == 8
    assert max(counts) == 2


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_see_through_is_white(tmp_path, mode):
    Image.new(mode, (9, 9)).save(tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert pixels(tmp_path / "a.png").min() == 255


def test_a_colour_profile_is_followed_and_a_broken_one_passed_over(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    Image.merge("RGB", CLEAN.split()[::-1]).save(tmp_path / "swapped.png", icc_profile=swapped)
    CLEAN.save(tmp_path / "broken.png", icc_profile=profile[:90])
    assert difference(tmp_path / "swapped.png") < 0.5
    assert difference(tmp_path / "broken.png") == 0


@pytest.mark.parametrize("size", [(8660, 5774), (16000, 900)])
def test_fifty_megapixels_and_a_panorama(tmp_path, size):
    CLEAN.resize(size, Image.Resampling.NEAREST).save(tmp_path / "large.jpg", quality=95)
    assert difference(tmp_path / "large.jpg") < 1


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("side", "cause"), [(15_000, "truncated"), (16_000, "250 megapixels"), (90_000, "250 megapixels")]
)
def test_too_many_pixels_are_refused_by_the_header(tmp_path, side, cause):
    (tmp_path / "huge.png").write_bytes(png_header(side, side))
    with pytest.raises(UserError, match=rf"huge\.png.*{cause}"):
        pixels(tmp_path / "huge.png")


def test_a_thread_of_pixels_is_refused_by_the_header(tmp_path):
    (tmp_path / "thin.png").write_bytes(png_header(1, 200_000_000))
    with pytest.raises(UserError, match="a side has over 500,000"):
        pixels(tmp_path / "thin.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "GIF", "BMP"])
@pytest.mark.filterwarnings("ignore")
def test_a_photo_that_is_cut_short_is_named(tmp_path, kind):
    whole = io.BytesIO()
    CLEAN.save(whole, kind)
    for share in (0, 0.02, 0.3, 0.7):
        (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[: int(share * whole.tell())])
        with pytest.raises(UserError, match=r"cut\.jpg"):
            pixels(tmp_path / "cut.jpg")


def test_a_postscript_program_is_no_photo(tmp_path):
    CLEAN.save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(UserError, match="no photo"):
        pixels(tmp_path / "a.jpg")


def test_a_systems_own_files_are_passed_over(tmp_path):
    photos = ["a b.JPG", "sub/é.HEIC"]
    for name in [*photos, "._a b.JPG", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/a.jpg", ".thumbnails/a.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert vqa_enrich.photos_in(tmp_path) == [tmp_path / name for name in photos]
