"""The horse regressor of CLHOP (Li et al. 2024) on a video. It reads windows of image crops."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pettrack_train.core.body_model import load_body_model
from pettrack_train.core.paths import StrPath
from pettrack_train.core.pose_sequence import PoseSequence
from pettrack_train.core.skeleton import TRUNK
from pettrack_train.core.spectrogram import SAMPLE_RATE, compute_log_mel
from pettrack_train.gait import audio_alignment
from pettrack_train.gait.onsets import split_at_pauses
from pettrack_train.horse.crops import CropSegment, iterate_crops, split_crop_segments
from pettrack_train.horse.regressors import HorseFit
from pettrack_train.io.video.reader import Video
from pettrack_train.models.clhop_inputs import smooth_boxes
from pettrack_train.tracking.motion.filtering import smooth_keypoints_2d


class ClhopRegressor:
    """A run of the ``default`` or ``paper`` preset of ``train horse``. It requires torch."""

    def __init__(self, model_directory: Path, device: str, backbone: StrPath | None) -> None:
        from pettrack_train.runtime.torch_clhop import ClhopRunner

        self._runner = ClhopRunner(model_directory, device, backbone)
        self.body_model = load_body_model(self._runner.body_path)
        self.pose_model_directory: Path | None = self._runner.pose_model_directory

    def fit_horses(self, sequence: PoseSequence, video: Video, use_audio: bool) -> list[HorseFit]:
        """Return the parameters of each track in ``sequence.estimates``."""
        is_applicable = {
            audio_alignment.AUDIO_DISABLED: not use_audio,
            audio_alignment.NO_AUDIO: not video.has_audio,
            audio_alignment.VIDEO_ONLY_MODEL: not self._runner.uses_audio,
        }
        ignored = next(filter(is_applicable.get, is_applicable), None)
        waveform, audio_times = read_audio_without_pauses(video, sequence.timestamps)
        log_mel = compute_log_mel(None if ignored else waveform, audio_times[-1])
        horses = range(len(sequence.estimates))
        segments = [segment for horse in horses for segment in _find_crops(sequence, horse)]
        features = self._encode_crops(video, segments)
        motions = (
            self._runner.estimate_motion(
                [
                    (segment_features, segment.boxes, audio_times[segment.frames])
                    for segment, segment_features in zip(segments, features, strict=True)
                    if segment.horse_index == horse
                ],
                log_mel,
            )
            for horse in horses
        )
        alignment = audio_alignment.AudioAlignment(ignored=ignored)
        return [HorseFit(m.shape, m.pose, m.orientation, m.root, alignment) for m in motions]

    def _encode_crops(self, video: Video, segments: list[CropSegment]) -> list[np.ndarray]:
        """Return the image features of each segment, mapped from a temporary file."""
        starts = np.cumsum([0, *(len(segment.frames) for segment in segments)])
        table = None
        with tempfile.TemporaryFile() as file:
            for index, row, crop in iterate_crops(video, segments):
                prompts = segments[index].prompts[row, None]
                (features,) = self._runner.encode_crops(crop[None], prompts)
                if table is None:
                    table = np.memmap(file, features.dtype, shape=(starts[-1], *features.shape))
                table[starts[index] + row] = features
        return np.split(np.asarray(table), starts[1:-1])


def read_audio_without_pauses(
    video: Video, timestamps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mono audio around the frames at ``timestamps`` (T,), and their times in it."""
    waveform, audio_times, position = np.empty(0, np.float32), [], 0  # position is in seconds
    for times in split_at_pauses(timestamps):
        start, stop = max(math.floor(times[0]) - 1, 0), math.ceil(times[-1]) + 1
        chunks = [np.pad(waveform, (0, position * SAMPLE_RATE - len(waveform)))]
        missing_count = (stop - start) * SAMPLE_RATE
        for chunk in video.iterate_audio(SAMPLE_RATE, video.start_timestamp + start, mono=True):
            chunks.append(chunk[0, :missing_count])
            missing_count -= len(chunks[-1])
            if not missing_count:
                break
        waveform = np.concatenate(chunks)
        audio_times.append(times - start + position)
        position += stop - start
    return waveform, np.concatenate(audio_times)


def _find_crops(sequence: PoseSequence, horse: int) -> Iterator[CropSegment]:
    """Yield the crop geometry of each segment of one track, with its boxes smoothed."""
    columns = []
    for window, keep_mask in sequence.estimates[horse].iter_windows():
        rows = smooth_keypoints_2d(window, sequence.skeleton)[keep_mask]
        columns.append((rows.frames, rows.boxes, rows.keypoints_2d[:, TRUNK].mean(axis=1)))
    frames, corners, trunk_centers = map(np.concatenate, zip(*columns, strict=True))
    timestamps = sequence.timestamps[frames]
    for segment in split_crop_segments(frames, timestamps, corners):
        boxes = smooth_boxes(corners[segment], trunk_centers[segment], timestamps[segment])
        yield CropSegment.from_boxes(horse, frames[segment], boxes, sequence.camera)
