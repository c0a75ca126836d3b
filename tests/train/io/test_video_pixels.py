"""Decoded frames match what a player displays."""

import struct

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from pettrack_train.errors import PetTrackError
from pettrack_train.io.video.reader import Video, is_video, sample_frames
from support.clips import (
    CONSTANT_RATE_TIMESTAMPS,
    add_audio_stream,
    compute_pixel_error,
    decode_frame_index,
    draw_frame,
    to_av_frame,
    transcode_video,
    write_test_video,
)

BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
BT2020_LUMA, BT709_LUMA, BT601_LUMA = (0.2627, 0.0593), (0.2126, 0.0722), (0.299, 0.114)
COLORS = np.array([(20, 20, 20), (128, 128, 128), (190, 120, 70), (60, 140, 70), (70, 90, 200)])


def read_first_frame(path):
    return next(Video(path).frames()).pixels


def make_stripe_frame(colors, luma, bits=8, full_range=False):
    """Return a 4:4:4 frame with a stripe for each R'G'B' color, from 0 to 1."""
    red, green, blue = np.transpose(colors)
    y = luma[0] * red + (1 - sum(luma)) * green + luma[1] * blue
    chroma = np.array([(blue - y) / (2 - 2 * luma[1]), (red - y) / (2 - 2 * luma[0])])
    codes = [255 * y, *128 + 255 * chroma] if full_range else [16 + 219 * y, *128 + 224 * chroma]
    frame = av.VideoFrame(64 * len(y), 64, "yuv444p" if bits == 8 else "yuv444p10le")
    for plane, code in zip(frame.planes, codes, strict=True):
        row = np.rint(code * 2 ** (bits - 8)).astype("u1" if bits == 8 else "<u2").repeat(64)
        plane.update(np.tile(np.resize(row, plane.line_size // row.itemsize), 64))
    return frame


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("x_sign", "y_sign"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_all_eight_display_matrices(tmp_path, transposed, x_sign, y_sign):
    path = write_test_video(tmp_path / "Portrait: é.MOV", timestamps=[0, 40])
    stored = read_first_frame(path)
    a, b, c, d = (0, y_sign, x_sign, 0) if transposed else (x_sign, 0, 0, y_sign)
    content = bytearray(path.read_bytes())
    struct.pack_into(
        ">5i", content, content.rindex(b"tkhd") + 44, *(k << 16 for k in (a, b, 0, c, d))
    )
    path.write_bytes(content)
    # ISO 14496-12 shows the stored point (p, q) at (a p + c q, b p + d q).
    q, p = np.indices(stored.shape[:2])
    x, y = a * p + c * q, b * p + d * q
    expected = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1, 3), np.uint8)
    expected[y - y.min(), x - x.min()] = stored
    assert Video(path).size == expected.shape[1::-1]
    np.testing.assert_array_equal(read_first_frame(path), expected)


def test_sdr_pixels_match_pyav(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (30, 96, 128, 3), np.uint8)
    path = write_test_video(tmp_path / "a.mp4", draw=noise.__getitem__)
    with av.open(str(path)) as file:
        expected = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    np.testing.assert_array_equal([frame.pixels for frame in Video(str(path)).frames()], expected)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "luma"), [(1, BT709_LUMA), (6, BT601_LUMA), (9, BT2020_LUMA)])
def test_color_range_and_matrix(tmp_path, matrix, luma, full_range):
    frame = make_stripe_frame(COLORS / 255, luma, full_range=full_range)
    tags = {"colorspace": matrix, "color_range": 1 + full_range}
    path = write_test_video(
        tmp_path / "a.mkv", "ffv1", [0], draw=lambda _: frame, form="yuv444p", tags=tags
    )
    np.testing.assert_allclose(read_first_frame(path)[32, 32::64], COLORS, atol=2)
    np.testing.assert_allclose(
        next(transcode_video(Video(path)).frames()).pixels[32, 32::64], COLORS, atol=5
    )


def encode_hlg(nits):
    scene = (nits / 1000) ** (1 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def encode_pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(("transfer", "encode"), [(18, encode_hlg), (16, encode_pq)])
def test_tone_mapping_preserves_sdr_colors_and_highlights(tmp_path, transfer, encode):
    nits = 203 * (COLORS / 255) ** 2.4 @ np.transpose(BT709_TO_BT2020)
    frame = make_stripe_frame(
        encode(np.vstack([nits, np.outer([203, 400, 950], [1, 1, 1])])), BT2020_LUMA, 10
    )
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    options = {"draw": lambda _: frame, "form": "yuv444p10le", "tags": tags}
    options["encoder"] = {"x265-params": "lossless=1:log-level=none"}
    actual = read_first_frame(
        write_test_video(tmp_path / "a.mp4", "libx265", CONSTANT_RATE_TIMESTAMPS[:5], **options)
    )[32, 32::64]
    np.testing.assert_allclose(actual[:5], COLORS, atol=3)
    white, bright, brightest = actual[5:, 1]
    assert 235 < white < bright < brightest


def test_interlaced_video_is_deinterlaced(tmp_path):
    def draw_interlaced_frame(frame_index):
        pixels = np.zeros((96, 256, 3), np.uint8)
        pixels[1::2, 16 * frame_index : 16 * frame_index + 40] = 255
        pixels[0::2, 16 * frame_index + 8 : 16 * frame_index + 48] = 255
        return pixels

    encoder = {"x264-params": "bff=1"}
    video = Video(
        write_test_video(
            tmp_path / "a.MTS",
            timestamps=CONSTANT_RATE_TIMESTAMPS[:12],
            draw=draw_interlaced_frame,
            encoder=encoder,
        )
    )
    frames = list(video.frames())
    assert (len(frames), video.rate, video.stopped) == (12, 25, None)
    for frame in frames[1:-1]:
        first_field = draw_interlaced_frame(frame.number)[1]
        assert (
            compute_pixel_error(frame.pixels[8:-8], first_field)
            < 2
            < compute_pixel_error(draw_interlaced_frame(frame.number), first_field)
        )


def test_anamorphic_pixels_are_made_square(tmp_path):
    path = write_test_video(
        tmp_path / "a.mp4", timestamps=[0, 40], encoder={"x264-params": "sar=3/2"}
    )
    assert Video(path).size == (192, 96)
    assert compute_pixel_error(read_first_frame(path)[:30, :46], 255) < 4


def test_concatenated_recording_is_scaled_to_first_size(tmp_path):
    small = write_test_video(
        tmp_path / "a.ts", draw=lambda frame_index: draw_frame(frame_index)[::2, ::2]
    )
    small.write_bytes(write_test_video(tmp_path / "b.ts").read_bytes() + small.read_bytes())
    frames = list(Video(small).frames())
    assert {frame.pixels.shape for frame in frames} == {(96, 128, 3)}
    assert list(map(decode_frame_index, frames)) == 2 * list(range(30))


def test_cover_art_stream_is_ignored(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        cover, main = file.add_stream("mjpeg", 25), file.add_stream("libx264", 25)
        cover.codec_context.pix_fmt, main.codec_context.width, main.codec_context.height = (
            "yuvj420p",
            128,
            96,
        )
        for stream, count in ((cover, 1), (main, 5)):
            for frame_index in range(count):
                file.mux(stream.encode(to_av_frame(draw_frame(frame_index))))
            file.mux(stream.encode(None))
    video = Video(tmp_path / "a.mkv")
    assert video.size == (128, 96) and list(map(decode_frame_index, video.frames())) == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_odd_sizes_are_padded_for_yuv420(tmp_path):
    video = Video(
        write_test_video(tmp_path / "a.webm", "libvpx", draw=lambda n: draw_frame(n)[:95, :127])
    )
    copy = transcode_video(video)
    with av.open(str(copy.path)) as file:
        assert file.streams.video[0].codec_context.pix_fmt == "yuv420p"
    assert (video.size, copy.size) == ((127, 95), (128, 96))
    assert compute_pixel_error(read_first_frame(copy.path), draw_frame(0)) < 4


def test_non_utf8_metadata_is_accepted(tmp_path):
    path = write_test_video(tmp_path / "a.avi", "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert is_video(path) and len(list(Video(path).frames())) == 30


def test_mjpeg_frames_with_exif_are_read(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Trail camera"
    with (tmp_path / "a.mjpeg").open("wb") as file:
        for frame_index in range(6):
            Image.fromarray(draw_frame(frame_index)).save(file, "JPEG", exif=exif, quality=95)
    assert list(map(decode_frame_index, Video(tmp_path / "a.mjpeg").frames())) == list(range(6))


def test_numbered_images_are_read_as_video(tmp_path):
    for frame_index in range(12):
        Image.fromarray(draw_frame(frame_index)).save(tmp_path / f"Frame {frame_index + 1}.png")
    Image.new("RGB", (9, 9)).save(tmp_path / "cover.png")
    video = Video(tmp_path)
    assert list(map(decode_frame_index, video.frames())) == list(range(12))
    assert (video.size, video.rate_assumed, video.stopped) == ((128, 96), True, None)
    assert video.sound(8000) is None and not is_video(tmp_path)
    assert len(list(sample_frames(tmp_path, 3))) == 3
    (tmp_path / "Frame 1.png").write_bytes(b"")
    Image.new("RGB", (9, 9)).save(tmp_path / "Frame 5.png")
    video = Video(tmp_path, fps=50)
    assert [frame.time for frame in video.frames() if frame.lost] == [0, 0.08]
    assert "frames 0, 4" in video.stopped and "Frame 1.png" in video.stopped
    assert not video.rate_assumed


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.MTS", "libx264"), ("a.h264", "libx264"), ("a.mjpeg", "mjpeg"), ("a.mp4", "libx264")],
)
def test_is_video_ignores_file_suffix(tmp_path, name, codec):
    path = write_test_video(tmp_path / name, codec)
    assert is_video(path) and is_video(str(path.rename(tmp_path / "recording.dat")))


def test_images_audio_and_text_are_not_videos(tmp_path):
    image = Image.fromarray(draw_frame(0))
    for suffix in ("jpg", "png", "gif", "webp", "tif", "bmp", "ico"):
        image.save(tmp_path / f"photo.{suffix}")
    image.save(tmp_path / "stereo.mpo", save_all=True, append_images=[image])
    (tmp_path / "photo.mp4").write_bytes((tmp_path / "photo.jpg").read_bytes())
    hevc = write_test_video(
        tmp_path / "heic.mp4",
        "libx265",
        [0],
        encoder={"x265-params": "bframes=0"},
        muxer={"brand": "heic"},
    )
    hevc.rename(tmp_path / "IMG.HEIC")
    with av.open(str(tmp_path / "sound.mp4"), "w") as file:
        file.mux(add_audio_stream(file, "aac"))
    (tmp_path / "notes.txt").write_text("A horse in a field.\n" * 999)
    (tmp_path / "empty.mov").touch()
    assert not list(filter(is_video, [*tmp_path.iterdir(), tmp_path / "absent.mp4", "a\0b"]))
    for name in ("sound.mp4", "notes.txt"):
        with pytest.raises(PetTrackError, match="no video stream"):
            Video(tmp_path / name)


@pytest.mark.parametrize("content", [b"", b"no video", b"#EXTM3U\n#EXTINF:1,\nabsent.ts\n"])
def test_non_video_file_is_rejected(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(PetTrackError, match="cannot read the video"):
        Video(tmp_path / "a.mp4")
    with pytest.raises(PetTrackError, match="no numbered frames"):
        Video(tmp_path)
