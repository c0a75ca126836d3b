"""User-defined albumentations pipelines, and the correction of the courtyard panorama."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image

import pettrack_train as pettrack
from pettrack_train.data.backgrounds import read_panoramas, render_panorama_view
from pettrack_train.data.photometric import (
    PhotometricAugmenter,
    import_albumentations,
)
from pettrack_train.data.pipeline_file import measure_shift, read_pipeline
from pettrack_train.errors import PetTrackError
from pettrack_train.models.augmentation import Augmentation
from pettrack_train.pose.detr_detector import DetrDetector

A = import_albumentations()
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IMAGE = np.random.default_rng(0).integers(256, size=(56, 56, 3), dtype=np.uint8)


@pytest.mark.parametrize("strength", [0, 1, 2])
@pytest.mark.parametrize("size", [32, 368])
def test_default_pipeline_depends_only_on_rng(size, strength):
    augmenter = PhotometricAugmenter(Augmentation(colour=strength, noise=1), size)
    image = np.resize(IMAGE, (size, size, 3))
    first, other, repeated = (augmenter(np.random.default_rng(seed), image) for seed in (1, 2, 1))
    assert (first == repeated).all() and (first != other).any()


@pytest.mark.parametrize("data_format", ["json", "yaml"])
def test_saved_pipeline_replaces_default_pipeline(tmp_path, data_format):
    one_of = A.OneOf([A.InvertImg(p=1), A.Blur(p=0)], p=1)
    A.save(
        A.Compose([one_of, A.GaussNoise((1e-7, 1e-6), p=0)]),
        tmp_path / "a",
        data_format=data_format,
    )
    (tmp_path / "b").write_text((tmp_path / "a").read_text(), "utf-8-sig", newline="\r\n")
    for name in "ab":
        augmenter = PhotometricAugmenter(Augmentation(), 56, read_pipeline(tmp_path / name, 56))
        assert (augmenter(np.random.default_rng(0), IMAGE) == 255 - IMAGE).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("HorizontalFlip", {}, "HorizontalFlip is not a pixel-level transform"),
        ("CoarseDropout", {}, "CoarseDropout is not a pixel-level transform"),
        ("Lambda", {}, "Lambda is not a pixel-level transform"),
        ("os.system", {}, "has no transform system"),
        ("load", {}, "has no transform load"),
        ("Normalize", {}, "Normalize: it does not return a uint8"),
        ("GaussNoise", {"var_limit": 5}, "GaussNoise: .*var_limit"),
        ("Blur", {"p": 7}, "Blur: "),
        ("Compose", {"p": "0.5"}, "p must be a number"),
        ("OneOf", {"transforms": 5}, "transforms must be a list"),
        ("ZoomBlur", {"max_factor": [1.2, 1.3]}, "ZoomBlur moves the image"),
    ],
)
def test_invalid_transform_is_rejected_by_name(tmp_path, name, options, message):
    content = A.to_dict(A.Compose([A.OneOf([A.Blur()], p=0.01)]))
    content["transform"]["transforms"][0]["transforms"] += [{"__class_fullname__": name} | options]
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(PetTrackError, match=message):
        read_pipeline(tmp_path / "a.json", 56)


@pytest.mark.parametrize("text", ["", "[1", "transform: 3", "transform: !!python/name:os.system"])
def test_malformed_pipeline_file_is_rejected(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(PetTrackError, match="cannot use the pipeline"):
        read_pipeline(tmp_path / "a.yaml", 56)


def test_run_uses_and_stores_pipeline_and_rejects_changed_one(
    tiny_dataset, small_overrides, tmp_path
):
    path, weights = tmp_path / "mine.yaml", []
    for name, transform in (("a", A.InvertImg(p=1)), ("b", A.ToGray(p=1))):
        path.write_text(yaml.safe_dump(json.loads(json.dumps(A.to_dict(A.Compose([transform]))))))
        options = {"overrides": small_overrides, "augmentations": path, "stage": "2d"}
        run = pettrack.train_pet(tiny_dataset, tmp_path / name, **options)
        assert (run / "augmentations.yaml").read_text() == path.read_text()
        weights.append((run / "2d.safetensors").read_bytes())
    assert weights[0] != weights[1]
    with pytest.raises(PetTrackError, match="augmentations was"):
        pettrack.train_pet(tiny_dataset, tmp_path / "a", **options)


def test_courtyard_dog_is_removed_and_other_panoramas_are_unchanged(tiny_dataset):
    paths = sorted(tiny_dataset.glob("backgrounds/*.jpg"))
    stored = {path.stem: np.array(Image.open(path)) for path in paths}
    corrected = dict(zip(stored, read_panoramas(tiny_dataset), strict=True))
    assert [name for name in stored if (stored[name] != corrected[name]).any()] == [
        "panorama-courtyard"
    ]
    detector, dog_view_angles = DetrDetector(None, "cpu"), np.radians([-151, -36, 60])
    views = (
        render_panorama_view(panoramas["panorama-courtyard"], 256, *dog_view_angles)
        for panoramas in (stored, corrected)
    )
    assert [len(detector(view)[0]) for view in views] == [1, 0]


@pytest.mark.parametrize(
    "transform",
    [A.MotionBlur((15, 21), allow_shifted=True, p=1), A.Downscale((0.21, 0.25), p=1)],
)
def test_loaded_resampling_transform_is_centered(tmp_path, transform):
    A.save(transform, tmp_path / "a.json")
    pipeline = read_pipeline(tmp_path / "a.json", 168)
    assert measure_shift(pipeline, 168) < 1.25 < measure_shift(transform, 168)


@pytest.mark.parametrize("name", ["RGBShift", "Equalize", "Emboss", "ShotNoise", "GaussianBlur"])
def test_file_saved_by_albumentations_loads(tmp_path, name):
    A.save(A.Compose([getattr(A, name)(p=1)]), tmp_path / "a.json")
    augmenter = PhotometricAugmenter(Augmentation(), 56, read_pipeline(tmp_path / "a.json", 56))
    assert (augmenter(np.random.default_rng(0), IMAGE) != IMAGE).any()


@pytest.mark.parametrize("template", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_exponential_yaml_aliases_are_rejected(tmp_path, template):
    lines = [f"a{n + 1}: &a{n + 1} " + template.format(f"*a{n}") for n in range(30)]
    (tmp_path / "a.yaml").write_text("\n".join(["a0: &a0 {x: 1}", *lines, "transform: *a30"]))
    with pytest.raises(PetTrackError, match="expands to over"):
        read_pipeline(tmp_path / "a.yaml", 56)
