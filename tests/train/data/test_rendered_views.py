"""The labels of augmented views stay consistent with their images."""

import multiprocessing
from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from pettrack_train.core.crops import FILL_COLOR
from pettrack_train.core.visibility import HIDDEN, OUTSIDE, VISIBLE
from pettrack_train.data.backgrounds import (
    BackgroundBank,
    find_background_images,
    render_panorama_view,
)
from pettrack_train.data.photometric import PhotometricAugmenter
from pettrack_train.data.rendered_views import RenderedViewDataset
from pettrack_train.data.sampling import ResumableBatchSampler, SampleOrder
from pettrack_train.data.sprites import SpriteCache
from pettrack_train.errors import PetTrackError
from pettrack_train.models.augmentation import Augmentation

SIZE = 112
DISABLED = Augmentation(**dict.fromkeys(Augmentation.model_fields, 0))
GEOMETRIC = DISABLED.replace(mirror=0.5, roll=25, tumble=0.2, cut=0.4, box_jitter=0.05)
MAGENTA = (255, 0, 255)


def create_views(label_cache, augmentation, seed=0, cache_bytes=0):
    return RenderedViewDataset(
        label_cache,
        augmentation,
        size=SIZE,
        padding=1.2,
        seed=seed,
        background_bank=4,
        cache_bytes=cache_bytes,
    )


def create_magenta_views(label_cache, augmentation):
    views = create_views(label_cache, augmentation)
    views.backgrounds.images[:] = MAGENTA
    return views


def collect_positive_views(views, epoch_count=2):
    """Return the sample index and the view of every key whose box contains an animal."""
    keys = list(np.ndindex(epoch_count, 24))
    positives = [(key[1], view) for key in keys if (view := views[key])["present"]]
    assert len(positives) > len(keys) / 2
    return positives


def sample_pixels(image, unit_points):
    x, y = np.clip(unit_points * SIZE, 0, SIZE - 1).astype(int).T
    return image[y, x]


def find_foreground(image):
    """Return a mask of the pixels that are neither magenta nor padding."""
    is_magenta = np.abs(image.astype(int) - MAGENTA).max(axis=-1) <= 40
    return ~is_magenta & (image != FILL_COLOR).any(axis=-1)


def test_visible_keypoints_lie_on_animal_and_outside_keypoints_on_padding(label_cache):
    is_on_animal, is_on_padding = [], []
    for _, view in collect_positive_views(create_magenta_views(label_cache, GEOMETRIC)):
        dilated = cv2.dilate(find_foreground(view["image"]).astype(np.uint8), np.ones((5, 5)))
        is_on_animal += list(sample_pixels(dilated, view["points"][view["state"] == VISIBLE]))
        is_in_view = (np.abs(view["points"] - 0.5) < 0.5).all(axis=1)
        outside_points = view["points"][is_in_view & (view["state"] == OUTSIDE)]
        is_on_padding += list(
            (sample_pixels(view["image"], outside_points) == FILL_COLOR).all(axis=-1)
        )
    assert np.mean(is_on_animal) > 0.97
    assert len(is_on_padding) > 20 and np.mean(is_on_padding) > 0.8


def test_3d_labels_project_onto_2d_labels(label_cache):
    """One pinhole camera at the origin, without reflection, must explain both."""
    views = create_views(label_cache, GEOMETRIC.replace(scene=0.3))
    for sample_index, view in collect_positive_views(views):
        sample = label_cache.dataset.read(sample_index)
        x, y, _ = view["root"]
        distance = np.linalg.norm(sample.keypoints_3d[0, 0]) / sample.withers_height[0]
        points = view["points_3d"] + [x, y, np.sqrt(distance**2 - x**2 - y**2)]
        is_usable = ((np.abs(view["points"] - 0.5) < 4) & (points[:, 2:] > 0.1)).all(axis=1)
        rays = (points[:, :2] / points[:, 2:])[is_usable]
        pixels = (view["points"][is_usable] - 0.5) * SIZE
        homography, _ = cv2.findHomography(rays, pixels.astype(float))
        projected = cv2.perspectiveTransform(rays[None], homography)[0]
        np.testing.assert_allclose(projected, pixels, atol=0.02)
        np.testing.assert_allclose(homography[:2, 2], 0, atol=0.02)
        assert min(homography[0, 0], homography[1, 1], np.linalg.det(homography)) > 0


@pytest.mark.parametrize("mirror", [0, 1])
def test_bone_offsets_in_parent_frame_are_invariant(label_cache, mirror):
    skeleton = label_cache.skeleton
    parents = list(skeleton.keypoint_parents[1:])
    views = create_views(label_cache, GEOMETRIC.replace(mirror=mirror))
    for sample_index, view in collect_positive_views(views, 1):
        sample = label_cache.dataset.read(sample_index)
        keypoints = sample.keypoints_3d[0] / sample.withers_height[0]
        rotations = Rotation.from_quat(sample.rotations[0][parents], scalar_first=True)
        expected = np.vstack(
            [np.zeros(3), rotations.inv().apply(keypoints[1:] - keypoints[parents])]
        )
        if mirror:
            expected = expected[list(skeleton.flip_index)] * (1, -1, 1)
        bones = view["points_3d"][1:] - view["points_3d"][parents]
        actual = np.einsum("pij,pi->pj", view["rotations"][parents], bones)
        np.testing.assert_allclose(actual, expected[1:], atol=1e-4)
        np.testing.assert_allclose(np.linalg.det(view["rotations"]), 1, atol=1e-4)


def test_unaugmented_box_matches_stored_box_and_padding(label_cache):
    errors = []
    for sample_index, view in collect_positive_views(create_views(label_cache, DISABLED), 1):
        sample = label_cache.dataset.read(sample_index)
        assert (view["box"][2:] - view["box"][:2]).max() == pytest.approx(1 / 1.2, abs=1e-4)
        is_in_image = sample.visibility[0] > 0
        scale, shift = np.polyfit(
            sample.keypoints_2d[0, is_in_image, 0], view["points"][is_in_image, 0], 1
        )
        left, _, width, _ = sample.bbox[0]
        errors.append((view["box"][[0, 2]] - shift) / scale - [left - 0.5, left + width - 0.5])
    assert np.median(np.abs(errors)) < 2.5


def test_foreground_layers_hide_keypoints_and_companions_get_boxes(label_cache):
    baselines = dict(collect_positive_views(create_magenta_views(label_cache, DISABLED), 1))
    crowded = create_magenta_views(label_cache, DISABLED.replace(companions=1, patches=1))
    is_changed, box_counts = [], []
    for sample_index, view in collect_positive_views(crowded, 1):
        baseline = baselines[sample_index]
        is_occluded = (baseline["state"] == VISIBLE) & (view["state"] == HIDDEN)
        changed_mask = (view["image"] != baseline["image"]).any(axis=-1)
        is_changed += list(sample_pixels(changed_mask, view["points"][is_occluded]))
        assert (view["state"] <= baseline["state"]).all()
        box_counts.append(view["boxes"].any(axis=1).sum())
    assert len(is_changed) > 20 and np.mean(is_changed) > 0.95
    assert np.mean(box_counts) > 1.5


def test_empty_view_has_no_labels_and_same_array_layout(label_cache):
    empty = create_views(label_cache, DISABLED.replace(empty=1))[0, 1]
    _, positive = collect_positive_views(create_views(label_cache, DISABLED), 1)[0]
    assert not (empty["present"] or empty["valid"].any() or empty["boxes"].any())
    assert {name: (array.shape, array.dtype) for name, array in empty.items()} == {
        name: (array.shape, array.dtype) for name, array in positive.items()
    }


def test_view_depends_only_on_seed_epoch_and_sample_index(label_cache):
    uncached = create_views(label_cache, Augmentation())
    cached = create_views(label_cache, Augmentation(), cache_bytes=10**6)
    expected = {key: uncached[key] for key in np.ndindex(2, 24)}
    for key in reversed(expected):
        np.testing.assert_equal(cached[key], expected[key])
    assert len({view["image"].tobytes() for view in expected.values()}) == len(expected)
    reseeded = create_views(label_cache, Augmentation(), seed=1)
    assert (reseeded[0, 0]["image"] != expected[0, 0]["image"]).any()


def test_sprite_cache_is_shared_with_forked_worker(label_cache, monkeypatch):
    sprites, expected = SpriteCache(label_cache, 10**7), SpriteCache(label_cache, 0).read(3)
    worker = multiprocessing.get_context("fork").Process(target=sprites.read, args=(3,))
    worker.start()
    worker.join()
    monkeypatch.setattr(label_cache.dataset, "read", None)
    np.testing.assert_array_equal(sprites.read(3).image, expected.image)


@pytest.mark.parametrize("effect", ["blur", "motion_blur", "low_resolution", "noise", "jpeg"])
def test_photometric_effect_changes_pixels_and_preserves_centroid(effect):
    image = np.full((SIZE, SIZE, 3), 60, np.uint8)
    image[37:61, 51:70] = 200
    augmenter = PhotometricAugmenter(DISABLED.replace(**{effect: 1}), SIZE)
    for seed in range(5):
        result = augmenter(np.random.default_rng(seed), image)
        assert (result != image).any()
        weights = result[28:70, 42:79].mean(axis=-1) - 60
        centroid = (np.mgrid[28:70, 42:79] * weights).sum(axis=(1, 2)) / weights.sum()
        np.testing.assert_allclose(centroid, (48.5, 60), atol=0.35)


def test_panorama_view_is_centered_on_yaw_and_pitch():
    panorama = np.zeros((180, 360, 3), np.uint8)
    panorama[59:61, 219:221] = 255
    view = render_panorama_view(panorama, 65, *np.radians([40, 30, 60]))[..., 0]
    centroid = (np.mgrid[:65, :65] * view).sum(axis=(1, 2)) / view.sum()
    np.testing.assert_allclose(centroid, 32, atol=0.1)


def test_background_bank_uses_user_images_and_skips_invalid_files(tmp_path, caplog):
    with pytest.raises(PetTrackError, match="no background images in"):
        find_background_images([tmp_path])
    Image.new("RGB", (300, 200), (10, 200, 30)).save(tmp_path / "lawn.PNG")
    (tmp_path / "notes.txt").write_text("not an image")
    bank = BackgroundBank(tmp_path, find_background_images([tmp_path]), 32, 6, 0, 0)
    assert (bank.sample_background(np.random.default_rng(0)) == (10, 200, 30)).all()
    (tmp_path / "broken.jpg").write_text("not an image")
    assert find_background_images([tmp_path]) == [tmp_path / "lawn.PNG"]
    bank = BackgroundBank(tmp_path, [tmp_path / "broken.jpg", tmp_path / "lawn.PNG"], 32, 6, 0, 0)
    assert (bank.images[:, 1:-1, 1:-1] == (10, 200, 30)).all()
    assert ["broken.jpg" in message for message in caplog.messages] == [True]


def test_batch_sampler_yields_every_sample_once_per_epoch_and_resumes():
    def list_batches(first_step, step_count, rank):
        order = SampleOrder([np.arange(5, 28)], seed=0)
        return list(
            ResumableBatchSampler(order, 4, step_count, lambda: first_step, rank, world_size=3)
        )

    keys = [key for rank in range(3) for batch in list_batches(0, 23, rank) for key in batch]
    assert Counter(keys) == Counter((epoch, index) for epoch in range(12) for index in range(5, 28))
    assert list_batches(0, 9, 1)[5:] == list_batches(5, 4, 1)


def test_mean_pose_stands_upright_and_faces_positive_x(label_cache):
    pose = label_cache.compute_mean_pose(np.arange(24))
    keypoints = dict(zip(label_cache.skeleton.keypoint_names, pose, strict=True))
    assert keypoints["nose"][0] > keypoints["withers"][0] > keypoints["tail_tip"][0]
    assert keypoints["left_hip"][1] > 0 > keypoints["right_hip"][1]
    assert -1.2 < keypoints["left_back_paw"][2] < -0.2


def test_camouflage_reduces_color_distance_to_background(label_cache):
    def compute_color_distance(image, baseline):
        is_animal = find_foreground(baseline)
        is_background = ~is_animal & (baseline != FILL_COLOR).any(axis=-1)
        return np.linalg.norm(image[is_animal].mean(axis=0) - image[is_background].mean(axis=0))

    baselines = create_magenta_views(label_cache, DISABLED)
    views = create_magenta_views(label_cache, DISABLED.replace(camouflage=1))
    for index in range(8):
        baseline, image = baselines[0, index]["image"], views[0, index]["image"]
        assert compute_color_distance(image, baseline) < 0.6 * compute_color_distance(
            baseline, baseline
        )


def test_uneven_lighting_changes_only_the_animal(label_cache):
    baselines = create_magenta_views(label_cache, DISABLED)
    views = create_magenta_views(label_cache, DISABLED.replace(dapple=1))
    mean_changes = []
    for index in range(8):
        baseline = baselines[0, index]["image"]
        difference = np.abs(views[0, index]["image"].astype(int) - baseline)
        assert difference[(baseline == MAGENTA).all(axis=-1)].max() <= 2
        mean_changes.append(difference[find_foreground(baseline)].mean())
    assert np.mean(mean_changes) > 3


def test_feathering_changes_only_the_boundary(label_cache):
    baselines = create_magenta_views(label_cache, DISABLED)
    views = create_magenta_views(label_cache, DISABLED.replace(feather=1))
    for index in range(6):
        baseline, view = baselines[0, index], views[0, index]
        background_mask = (baseline["image"] == MAGENTA).all(axis=-1).astype(np.uint8)
        is_changed = (view["image"] != baseline["image"]).any(axis=-1)
        is_boundary = cv2.morphologyEx(background_mask, cv2.MORPH_GRADIENT, np.ones((13, 13))) > 0
        assert is_changed.any() and (is_changed & is_boundary).sum() > 0.9 * is_changed.sum()
        np.testing.assert_array_equal(view["state"], baseline["state"])
