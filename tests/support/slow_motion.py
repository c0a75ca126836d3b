"""Videos with the slow-motion metadata of Android phones."""

from fractions import Fraction

import av


def write_tagged_video(path, images, frame_rate, capture_rate_tag):
    """Write RGB ``images`` to an MP4 that plays at ``frame_rate``, and return ``path``."""
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"}) as container:
        container.metadata["com.android.capture.fps"] = capture_rate_tag
        height, width = images[0].shape[:2]
        stream = container.add_stream(
            "libx264", Fraction(frame_rate), options={"crf": "12"}, width=width, height=height
        )
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path
