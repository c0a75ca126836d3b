"""Image decoding, EXIF orientation and focal length, and image discovery."""

import io
import struct
import unicodedata

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.images import reader
from pettrack_train.io.images.reader import find_images, locate_image, read_image
from support.prediction import make_noise_image

TAG = ExifTags.Base
ORIENTATION_TRANSFORMS = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.transpose(1, 0, 2),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).transpose(1, 0, 2),
    8: lambda upright: np.rot90(upright, -1),
}
FOCAL_26MM = {TAG.FocalLengthIn35mmFilm: 26}


def make_size_tags(width, height):
    return {TAG.ExifImageWidth: width, TAG.ExifImageHeight: height}


def make_smooth_image(width=72, height=48):
    return np.array(
        Image.fromarray(make_noise_image(9, 6)).resize((width, height), Image.Resampling.BICUBIC)
    )


def pack_tiff_directory(tags, next_offset=0):
    """Return a TIFF directory of (tag, type, value) that each contain one number."""
    entries = b"".join(
        struct.pack("<HHII", tag, field_type, 1, value) for tag, field_type, value in tags
    )
    return struct.pack("<H", len(tags)) + entries + struct.pack("<I", next_offset)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("orientation", ORIENTATION_TRANSFORMS)
def test_every_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"photo{suffix}"
    exif[TAG.Orientation] = orientation
    Image.fromarray(ORIENTATION_TRANSFORMS[orientation](make_noise_image())).save(path, exif=exif)
    assert (read_image(path).pixels == make_noise_image()).all()


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("grey.png", Image.fromarray),
        ("deep.png", lambda gray: Image.fromarray(gray.astype(np.uint16) * 257)),
        ("twelve.tif", lambda gray: Image.fromarray((gray / 255 * 4095).astype(np.uint16))),
        ("float.tif", lambda gray: Image.fromarray(gray.astype(np.float32) / 255)),
        ("cmyk.tif", lambda gray: Image.fromarray(gray).convert("RGB").convert("CMYK")),
        ("alpha.png", lambda gray: Image.fromarray(gray).convert("LA")),
        ("palette.gif", lambda gray: Image.fromarray(gray).convert("P")),
    ],
)
def test_every_pixel_format_gives_same_rgb(tmp_path, name, encode):
    gray = make_noise_image()[..., 0]
    encode(gray).save(tmp_path / name)
    pixels = read_image(tmp_path / name).pixels
    assert (pixels.shape, pixels.dtype) == ((48, 64, 3), np.uint8)
    assert np.abs(pixels.astype(int) - gray[..., None]).max() <= 1


def test_transparent_pixels_become_gray(tmp_path):
    Image.fromarray(np.dstack([make_noise_image(), np.zeros((48, 64), np.uint8)])).save(
        tmp_path / "cut.png"
    )
    assert (read_image(tmp_path / "cut.png").pixels == 128).all()


@pytest.mark.parametrize(
    ("tags", "focal"),
    [
        ({TAG.FocalLengthIn35mmFilm: 50}, 50 / 36 * 72),
        ({TAG.FocalLength: 18.0, TAG.FocalPlaneXResolution: 50.8}, 36),
        ({TAG.FocalLength: 18.0, TAG.FocalPlaneXResolution: 5080.0, TAG.ExifImageWidth: 7200}, 36),
        ({TAG.FocalLengthIn35mmFilm: 0, TAG.FocalLength: 4.2}, None),
        ({}, None),
        (FOCAL_26MM | make_size_tags(72, 48), 52),
        (FOCAL_26MM | make_size_tags(48, 72), 52),
        (FOCAL_26MM | make_size_tags(720, 480), 52),
        (FOCAL_26MM | make_size_tags(144, 96), None),
        (FOCAL_26MM | make_size_tags(720, 540), None),
        (FOCAL_26MM | {TAG.DigitalZoomRatio: 2.0}, 104),
        (FOCAL_26MM | {TAG.DigitalZoomRatio: 0.0}, 52),
        ({TAG.FocalLengthIn35mmFilm: 52, TAG.DigitalZoomRatio: 2.0}, None),
        ({TAG.FocalLengthIn35mmFilm: 52, TAG.DigitalZoomRatio: 2.0, TAG.Make: "Apple"}, 104),
        ({TAG.FocalLength: 18.0, TAG.FocalPlaneXResolution: 50.8, TAG.DigitalZoomRatio: 3.0}, 108),
    ],
)
def test_focal_length_in_pixels_from_exif(tmp_path, tags, focal):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(tags)
    Image.fromarray(make_noise_image(72, 48)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_image(tmp_path / "photo.jpg").focal == pytest.approx(focal)


@pytest.mark.parametrize(("region", "focal"), [(np.s_[:], 52), (np.s_[12:84, 18:126], None)])
def test_thumbnail_distinguishes_resized_from_cropped_image(tmp_path, region, focal):
    original, padded, thumbnail = (
        make_smooth_image(144, 96),
        Image.new("RGB", (160, 120)),
        io.BytesIO(),
    )
    padded.paste(Image.fromarray(original).resize((160, 107)), (0, 6))
    padded.save(thumbnail, "JPEG")
    exif = b"Exif\0\0II*\0\x08\0\0\0" + pack_tiff_directory(
        [(TAG.ExifOffset, 4, 26)], next_offset=68
    )
    exif += pack_tiff_directory(
        [(tag, 4, value) for tag, value in (make_size_tags(144, 96) | FOCAL_26MM).items()]
    )
    exif += pack_tiff_directory([(TAG.JpegIFOffset, 4, 86)]) + thumbnail.getvalue()
    Image.fromarray(original[region]).resize((72, 48)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_image(tmp_path / "photo.jpg").focal == pytest.approx(focal)


def test_crop_with_rewritten_size_tags_has_no_focal_length(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(FOCAL_26MM | make_size_tags(79, 48))
    Image.fromarray(make_noise_image(79, 48)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_image(tmp_path / "photo.jpg").focal is None


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_heic_has_orientation_and_focal_length(tmp_path, orientation):
    exif = Image.Exif()
    exif[TAG.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif).update(FOCAL_26MM)
    stored = np.ascontiguousarray(ORIENTATION_TRANSFORMS[orientation](make_smooth_image()))
    size = stored.shape[1::-1]
    pillow_heif.encode(
        "RGB", size, stored.tobytes(), tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95
    )
    image = read_image(str(tmp_path / "a.HEIC"))
    assert np.abs(image.pixels.astype(int) - make_smooth_image()).mean() < 6
    assert image.focal == pytest.approx(52)


def test_malformed_exif_does_not_prevent_reading(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "photo.jpg"
    candidate_tags = [
        TAG.YCbCrPositioning,
        TAG.ExifOffset,
        TAG.XResolution,
        TAG.DigitalZoomRatio,
        TAG.Make,
    ]
    for _ in range(100):
        tags = [
            (rng.choice(candidate_tags), rng.integers(1, 14), rng.integers(40)) for _ in range(3)
        ]
        exif = b"Exif\0\0II*\0\x08\0\0\0" + pack_tiff_directory([(TAG.Orientation, 3, 6), *tags])
        Image.fromarray(np.rot90(make_smooth_image())).save(path, exif=exif, quality=95)
        assert np.abs(read_image(path).pixels.astype(int) - make_smooth_image()).mean() < 6


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_high_bit_depth_color_is_rescaled_or_rejected(tmp_path, bits, suffix):
    path = tmp_path / f"deep{suffix}"
    cv2.imwrite(str(path), (make_noise_image()[..., ::-1] / 255 * (2**bits - 1)).astype(np.uint16))
    if bits <= 12:
        with pytest.raises(PetTrackError, match=r"deep\.\w+: it stores at most 12-bit color"):
            read_image(path)
    else:
        assert np.abs(read_image(path).pixels.astype(int) - make_noise_image()).max() <= 4


@pytest.mark.parametrize(
    ("name", "tags", "cause"),
    [
        ("a.NEF", {}, "RAW"),
        ("a.tif", {TAG.DNGVersion: b"\1\4\0\0"}, "RAW"),
        ("a.tif", {TAG.NewSubfileType: 1}, "thumbnail"),
    ],
)
def test_raw_file_is_rejected(tmp_path, name, tags, cause):
    Image.fromarray(make_noise_image()).save(tmp_path / name, "TIFF", tiffinfo=tags)
    with pytest.raises(PetTrackError, match=f"{name}: .*{cause}"):
        read_image(tmp_path / name)


def test_planar_16_bit_tiff_is_rejected(tmp_path):
    tags = {TAG.ImageWidth: 64, TAG.ImageLength: 48, TAG.BitsPerSample: 16, TAG.StripOffsets: 200}
    tags |= {TAG.PhotometricInterpretation: 2, TAG.SamplesPerPixel: 3, TAG.PlanarConfiguration: 2}
    header = b"II*\0\x08\0\0\0" + pack_tiff_directory([(tag, 3, tags[tag]) for tag in sorted(tags)])
    (tmp_path / "a.tif").write_bytes(header.ljust(200, b"\0") + bytes(64 * 48 * 6))
    with pytest.raises(PetTrackError, match="planar TIFF of 16 bits"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".gif", ".bmp", ".webp", ".tif"])
def test_corrupt_file_is_read_or_named_in_error(tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"photo{suffix}"
    Image.fromarray(make_noise_image()).save(path)
    original, error_count = np.fromfile(path, np.uint8), 0
    for _ in range(40):
        corrupted = original[: rng.integers(len(original) * 2)].copy()
        corrupted[100 : 100 + rng.integers(4)] = rng.integers(256)
        corrupted.tofile(path)
        try:
            assert read_image(path).pixels.shape[2] == 3
        except PetTrackError as error:
            assert path.name in str(error)
            error_count += 1
    assert error_count


def test_image_size_limits(tmp_path):
    Image.new("1", (12_000, reader.MAX_PIXELS // 12_000 + 1)).save(tmp_path / "huge.png")
    with pytest.raises(PetTrackError, match="more than 120 megapixels"):
        read_image(tmp_path / "huge.png")
    Image.new("L", (500, 7)).save(tmp_path / "thin.png")
    with pytest.raises(PetTrackError, match="less than 8 pixels"):
        read_image(tmp_path / "thin.png")


def test_find_images_excludes_hidden_files_and_overlays(tmp_path):
    expected = ["A.JPG", "b.jpeg", "phone.HEIC", "trip/c.WebP"]
    excluded = ["._A.JPG", ".cache/d.png", "notes.txt", "shard.h5", "clip.mpg", "scan.pdf"]
    for name in [*expected, *excluded, "out/predictions.json", "out/overlays/A.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / name for name in expected]


def test_windows_and_macos_paths_resolve(tmp_path):
    path = tmp_path / "Été" / "Chloé.JPG"
    path.parent.mkdir()
    path.touch()
    for name in (
        "Été\\Chloé.JPG",
        "./été/chloé.jpg",
        unicodedata.normalize("NFD", "Été/Chloé.JPG"),
    ):
        assert locate_image(tmp_path, name).samefile(path)
    with pytest.raises(PetTrackError, match=r"no file 'Été/Chloe\.JPG'"):
        locate_image(tmp_path, "Été/Chloe.JPG")
