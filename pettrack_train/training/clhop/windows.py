"""All frames of a clip source as tensors, from which training takes windows."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from pettrack_train.core.spectrogram import compute_log_mel, extract_patches, get_patch_starts
from pettrack_train.errors import PetTrackError
from pettrack_train.models.clhop_inputs import get_window_indices
from pettrack_train.networks.blocks import Batch
from pettrack_train.training.clhop.clips import ClipSource
from pettrack_train.training.clhop.features import FeatureCache


class WindowDataset:
    """The N frames of ``source``, concatenated over clips, with masks of ``mask_size`` pixels.

    Attributes:
        labels: the per-frame arrays of :class:`Clip`, each (N, ...).
        blend: (S, P) from the body's keypoints to the labelled keypoints.
        clip_indices: (N,) the clip of each frame.
        window_indices: (N, WINDOW_FRAMES) the frames of the window around each frame.
        log_mel: the concatenated spectrograms.
        patch_starts: (N,) the first row in ``log_mel`` of each frame's patch.
        features: for each of ``variants``, the (N, ...) encoded crops.
    """

    def __init__(
        self, source: ClipSource, cache: FeatureCache, variants: Iterable[str], mask_size: int
    ) -> None:
        self.source = source
        clip_labels, spectrograms, windows, patch_starts = [], [], [], []
        frame_offset, step_offset, blend = 0, 0, source.read_clip(0).blend
        for clip in map(source.read_clip, range(len(source))):
            if not np.array_equal(clip.blend, blend):
                raise PetTrackError(f"the clips of {source.path} have different keypoint sets")
            masks = [
                cv2.resize(mask, (mask_size, mask_size), interpolation=cv2.INTER_AREA)
                for mask in clip.masks
            ]
            clip_labels.append(clip.labels | {"masks": np.array(masks)})
            spectrograms.append(compute_log_mel(clip.sound, clip.times[-1]))
            windows.append(frame_offset + get_window_indices(clip.times))
            patch_starts.append(step_offset + get_patch_starts(clip.times))
            frame_offset += len(clip.times)
            step_offset += len(spectrograms[-1])
        self.labels = {
            name: torch.from_numpy(np.concatenate([labels[name] for labels in clip_labels]))
            for name in clip_labels[0]
        }
        self.blend = torch.tensor(blend, dtype=torch.float32)
        self.clip_indices = np.repeat(np.arange(len(source)), list(map(len, windows)))
        self.window_indices = np.concatenate(windows)
        self.log_mel, self.patch_starts = np.concatenate(spectrograms), np.concatenate(patch_starts)
        prompts = [labels["prompts"] for labels in clip_labels]
        self.features = {name: cache.load_features(source, prompts, name) for name in variants}

    def get_next_clip_frames(self, frames: np.ndarray) -> np.ndarray:
        """Map each of ``frames`` to the frame at the same offset in the next clip, cyclically."""
        starts = np.flatnonzero(np.diff(self.clip_indices, prepend=-1))
        lengths, clips = np.bincount(self.clip_indices), self.clip_indices[frames]
        next_clips = (clips + 1) % len(starts)
        return starts[next_clips] + (frames - starts[clips]) % lengths[next_clips]

    def get_audio(self, frames: np.ndarray) -> Tensor:
        """Return the (B, steps, bands) spectrogram patches around ``frames`` (B,)."""
        return torch.from_numpy(extract_patches(self.log_mel, self.patch_starts[frames]))

    def get_batch(self, frames: np.ndarray, variants: Sequence[str]) -> Batch:
        """Return the labels and features of the windows around ``frames``, one variant each."""
        windows = self.window_indices[frames]
        features = [self.features[name][rows] for name, rows in zip(variants, windows, strict=True)]
        batch = {name: values[windows] for name, values in self.labels.items()}
        return batch | {"features": torch.from_numpy(np.array(features)), "blend": self.blend}
