"""The documented import path of the video reader."""

from pettrack_train.io.video.reader import Video, VideoFrame

__all__ = ["Video", "VideoFrame"]
