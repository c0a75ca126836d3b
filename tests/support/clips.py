"""Small videos with known frames and audio."""

from fractions import Fraction

import av
import numpy as np

from pettrack_train.io.video.reader import Video
from pettrack_train.io.video.writer import write_clip, write_video_like

CONSTANT_RATE_TIMESTAMPS = 40 * np.arange(30)
VARIABLE_RATE_TIMESTAMPS = np.cumsum([0, *[20, 50, 33] * 13])
BEEP_TIME = 0.5
HIGH_QUALITY_OPTIONS = {"qmin": "1", "qmax": "1", "sc_threshold": "1000000000"}
# No scene-cut keyframes, and enough quality to tell consecutive frames apart.
CODEC_OPTIONS = {
    "libx264": {"x264-params": "scenecut=0"},
    "libx265": {"x265-params": "log-level=none"},
    "mpeg2video": HIGH_QUALITY_OPTIONS,
    "mpeg4": HIGH_QUALITY_OPTIONS,
}


def draw_frame(index):
    # No smaller: x265 writes past its buffers when a side is under 64 pixels.
    pixels = np.full((96, 128, 3), (200, 40 + 5 * index, 30), np.uint8)
    pixels[:32, :32] = 255
    return pixels


def decode_frame_index(frame):
    """Invert :func:`draw_frame`."""
    return round((frame.pixels[48:, 48:, 1].mean() - 39) / 5)


def compute_pixel_error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


def write_test_video(
    path,
    codec="libx264",
    timestamps=CONSTANT_RATE_TIMESTAMPS,
    *,
    draw=draw_frame,
    sound=None,
    rate=25,
    muxer=None,
    encoder=None,
    tags=None,
    form=None,
    stamped_by_packet=False,
):
    """Write frames at ``timestamps`` in milliseconds with PyAV alone, and return the path.

    ``sound`` holds arguments of ``add_sound``; ``muxer`` and ``encoder`` FFmpeg's options; ``tags``
    attributes of the encoder. ``draw`` gives RGB pixels, or a frame in the format ``form``.
    """
    with av.open(f"file:{path}", "w", options=muxer or {}) as file:
        options = {"g": "10"} | CODEC_OPTIONS.get(codec, {})
        stream = file.add_stream(codec, rate, options=options | (encoder or {}))
        frames = [to_av_frame(draw(index)) for index in range(len(timestamps))]
        stream.codec_context.width, stream.codec_context.height = frames[0].width, frames[0].height
        stream.codec_context.pix_fmt = form or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        time_base = (
            1 / Fraction(rate) if timestamps is CONSTANT_RATE_TIMESTAMPS else Fraction(1, 1000)
        )
        stream.codec_context.time_base = time_base
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
        packets = add_audio_stream(file, **sound) if sound else []
        for index, (timestamp, frame) in enumerate(zip(timestamps, frames, strict=True)):
            frame.pts, frame.time_base = (
                index if timestamps is CONSTANT_RATE_TIMESTAMPS else int(timestamp),
                time_base,
            )
            packets += stream.encode(frame)
        packets += stream.encode(None)
        if stamped_by_packet:
            for index, packet in enumerate(packets):
                packet.pts = packet.dts = index
        file.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * float(packet.time_base)))
    return path


def write_silent_video(path, images):
    """Write RGB ``images`` at 25 fps with a silent audio stream, and return the path."""
    write_clip(path, images, 25, np.zeros(640 * len(images), np.int16), 16_000)
    return path


def to_av_frame(image):
    if isinstance(image, av.VideoFrame):
        return image
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")


def add_audio_stream(file, codec, rate=48_000, layout="mono", start=0.0, seconds=1.2, gap=(0, 0)):
    """Return packets with a beep ``BEEP_TIME`` seconds after ``start``, but none in ``gap``."""
    stream = file.add_stream(codec, rate, layout=layout)
    stream.codec_context.bit_rate = 64_000 if rate > 20_000 else 32_000
    times = np.arange(round(seconds * rate)) / rate
    waveform = 20_000 * np.sin(5000 * times) * (abs(times - BEEP_TIME - 0.02) < 0.02)
    samples = waveform.astype(np.int16).repeat(len(stream.codec_context.layout.channels))[None]
    frame = av.AudioFrame.from_ndarray(samples, "s16", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate), Fraction(1, rate)
    packets = [*stream.encode(frame), *stream.encode(None)]
    return [
        packet for packet in packets if not gap[0] < packet.pts * float(packet.time_base) < gap[1]
    ]


def find_beep_times(video):
    """Return the times at which beeps begin."""
    loud_samples = np.flatnonzero(np.abs(video.sound(16_000)) > 0.2)
    return (loud_samples[np.diff(loud_samples, prepend=-16_000) > 1600] / 16_000).tolist()


def transcode_video(video, part=slice(None)):
    path = video.path.with_name("copy.mp4")
    write_video_like(
        path, [(frame.timestamp, frame.pixels) for frame in video.frames()][part], video
    )
    return Video(path)


def find_packet_spans(path):
    """Return the byte range of each video packet, in presentation order."""
    content = path.read_bytes()
    with av.open(f"file:{path}") as file:
        packets = sorted(
            (packet for packet in file.demux(video=0) if packet.size), key=lambda p: p.pts
        )
        starts = [content.index(bytes(packet), packet.pos) for packet in packets]
        return [(start, start + packet.size) for start, packet in zip(starts, packets, strict=True)]


def zero_bytes(path, start, stop):
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(stop - start) + content[stop:])
    return path
