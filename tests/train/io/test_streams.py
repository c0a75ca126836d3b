"""Live sources: files, a mock camera, and servers that the tests run on loopback."""

import errno
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from pettrack_train.cli import live as live_cli
from pettrack_train.errors import PetTrackError
from pettrack_train.io.streams import source
from pettrack_train.io.streams.latest_frame import LatestFrameReader
from pettrack_train.io.video.reader import Video
from support.clips import find_packet_spans, write_test_video, zero_bytes
from support.prediction import run_cli

HTTP_HEADER = b"HTTP/1.1 200 OK\r\n\r\n"
TIMESTAMPS = 40 * np.arange(20)


def read_frames(location, timeout=20):
    with closing(LatestFrameReader(source.LiveSource(location, timeout))) as reader:
        return [pixels for _, pixels in reader.iterate_frames()]


@contextmanager
def serve_connection(handle):
    """Call ``handle`` with one client's socket, and yield the server's host and port."""

    def accept_client():
        with suppress(OSError), server.accept()[0] as connection:
            handle(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept_client, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def transport_stream(tmp_path):
    return write_test_video(tmp_path / "a.ts").read_bytes()


@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_connection_reset_is_error(transport_stream, scheme):
    has_frame = threading.Event()

    def send_and_reset(connection):
        if scheme == "http":
            connection.recv(4096)
            connection.sendall(HTTP_HEADER)
        connection.sendall(transport_stream)
        has_frame.wait(20)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with (
        serve_connection(send_and_reset) as host,
        closing(LatestFrameReader(source.LiveSource(f"{scheme}://{host}", 20))) as reader,
        pytest.raises(PetTrackError, match="Connection reset"),
    ):
        for _ in reader.iterate_frames():
            has_frame.set()
    assert has_frame.is_set()


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi"])
def test_truncated_file_is_error(tmp_path, name):
    path = write_test_video(tmp_path / name, "mpeg4", TIMESTAMPS)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 8 | 1])
    with pytest.raises(PetTrackError, match="is cut short"):
        read_frames(path)


def test_file_with_corrupt_frame_is_error(tmp_path):
    path = write_test_video(tmp_path / "a.avi", "mjpeg", TIMESTAMPS, rate=1000)
    with pytest.raises(PetTrackError, match="is damaged"):
        read_frames(zero_bytes(path, *find_packet_spans(path)[3]))


@pytest.mark.parametrize(
    ("height", "width", "pixel_aspect", "expected"),
    [(128, 64, "1/1", (96, 48)), (64, 256, "1/1", (32, 128)), (96, 128, "2/1", (48, 128))],
)
def test_change_of_aspect_ratio_keeps_proportions(tmp_path, height, width, pixel_aspect, expected):
    path = write_test_video(tmp_path / "a.ts", timestamps=TIMESTAMPS[:5])
    second = write_test_video(
        tmp_path / "b.ts",
        timestamps=TIMESTAMPS[:5],
        draw=lambda _: np.full((height, width, 3), 255, np.uint8),
        encoder={"x264-params": f"sar={pixel_aspect}"},
    )
    path.write_bytes(path.read_bytes() + second.read_bytes())
    for pixels in (list(Video(path).frames())[-1].pixels, read_frames(path)[-1]):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        assert pixels.shape == (96, 128, 3)
        assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == expected
        assert (rows.mean(), columns.mean()) == (47.5, 63.5)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_verifies_certificate_against_ssl_cert_file(tmp_path, transport_stream, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        ["openssl", *options.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def send_stream(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.recv(4096)
            secure.sendall(HTTP_HEADER + transport_stream)
            secure.unwrap()

    with serve_connection(send_stream) as host, pytest.raises(PetTrackError, match="SSL_CERT_FILE"):
        read_frames(f"https://{host}/live")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serve_connection(send_stream) as host:
        assert read_frames(f"https://{host}/live")


def test_rtsp_requests_tcp_transport_first():
    transports = []
    description = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def answer_until_setup(connection):
        while request := connection.recv(4096).decode():
            headers = dict(line.split(": ", 1) for line in request.splitlines() if ": " in line)
            if request.startswith("SETUP"):
                transports.append(headers["Transport"])
                return
            body = description if request.startswith("DESCRIBE") else ""
            status = f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\n"
            connection.sendall(f"{status}Content-Length: {len(body)}\r\n\r\n{body}".encode())

    with serve_connection(answer_until_setup) as host, pytest.raises(PetTrackError):
        read_frames(f"rtsp://{host}/live")
    assert transports[0].startswith("RTP/AVP/TCP")


def test_camera_opens_on_calling_thread_outside_timeout(monkeypatch):
    def open_camera(_):
        assert threading.current_thread() is threading.main_thread()
        time.sleep(1.1)
        frame = np.zeros((16, 16, 3), np.uint8)
        return SimpleNamespace(isOpened=lambda: True, read=lambda: (True, frame), release=list)

    monkeypatch.setattr(source.cv2, "VideoCapture", open_camera)
    with closing(LatestFrameReader(source.LiveSource(0, timeout=1))) as reader:
        assert next(reader.iterate_frames())[1].shape == (16, 16, 3)


@pytest.mark.parametrize(("code", "exit_code"), [(errno.EINVAL, 0), (errno.ENOSPC, 1)])
def test_only_closed_pipe_ends_cli_without_error(monkeypatch, code, exit_code):
    session = MagicMock(latency=MagicMock(frames=0), source=MagicMock(corrupt_frame_count=0))
    session.__enter__.return_value = session
    session.__iter__.return_value = [MagicMock()]
    monkeypatch.setattr("pettrack_train.pipelines.live.live", lambda *_, **__: session)
    monkeypatch.setattr(live_cli, "print", MagicMock(side_effect=OSError(code, "")), raising=False)
    monkeypatch.setattr(live_cli, "_discard_output", MagicMock())
    assert run_cli("live", "a.mp4").exit_code == exit_code
