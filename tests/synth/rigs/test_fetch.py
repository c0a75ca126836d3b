"""`assets fetch`, against a loopback HTTP server that the test starts."""

import hashlib
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from pettrack_synth.assets.editing import write_entry
from pettrack_synth.assets.manifest import load_manifest
from pettrack_synth.cli.asset_commands import run_assets
from pettrack_synth.config.spec import load_spec
from pettrack_synth.utils.errors import SynthError

PHOTO = bytes(range(256)) * 1000
PHOTO_SHA256 = hashlib.sha256(PHOTO).hexdigest()


def encode_photo(image_format):
    content = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)).save(
        content, image_format
    )
    return content.getvalue()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path.startswith("/unsized/"):
                # Without Content-Length, truncation is indistinguishable from the end.
                photo = encode_photo(self.path.rpartition(".")[2])
                self.send_response(200)
                self.end_headers()
                self.wfile.write(photo[: len(photo) // (2 if "cut" in self.path else 1)])
                return
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(2**40 if "huge" in self.path else len(PHOTO)))
            self.end_headers()
            self.wfile.write(PHOTO[: 1000 if re.search("cut|huge|absent", self.path) else None])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.requests, server.url = requests, f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def run_fetch(manifest, file, *options):
    write_entry(manifest, "optional", "barns", {"credit": "Zoé", "files": [file]})
    run_assets("fetch", "barns", "--manifest", str(manifest), *map(str, options))
    return manifest.parent / "downloads" / "barns"


def test_download_is_verified_credited_and_cached(server, manifest, capsys):
    for _ in range(2):
        directory = run_fetch(
            manifest, {"url": f"{server.url}/a/old%20barn.png", "sha256": PHOTO_SHA256.upper()}
        )
    assert (directory / "old barn.png").read_bytes() == PHOTO and len(server.requests) == 1
    assert "Zoé" in (directory / "CREDITS.txt").read_text("utf-8")
    assert f"{len(PHOTO):,}/{len(PHOTO):,}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "sha256", "message"),
    [
        ("a.png", "0" * 63 + "a", "does not have the sha256"),
        ("cut.png", PHOTO_SHA256, "was interrupted"),
        ("unsized/cut.png", PHOTO_SHA256, "truncated or corrupted"),
        ("absent.png", PHOTO_SHA256, "cannot download"),
        ("huge.png", PHOTO_SHA256, "limit"),
        ("a.png", "", "has no sha256"),
    ],
)
def test_invalid_download_is_deleted(server, manifest, name, sha256, message):
    with pytest.raises(SynthError, match=message):
        run_fetch(manifest, {"url": f"{server.url}/{name}", "sha256": sha256})
    assert not [path for path in (manifest.parent / "downloads").rglob("*") if path.is_file()]


@pytest.mark.parametrize("image_format", ["png", "jpeg"])
def test_truncated_photo_without_checksum_is_rejected(server, manifest, image_format):
    file = {"save_as": f"barn.{image_format}", "reduced_sha256": PHOTO_SHA256}
    target = manifest.parent / "downloads" / "barns" / file["save_as"]
    with pytest.raises(SynthError, match="truncated or corrupted"):
        run_fetch(manifest, file | {"url": f"{server.url}/unsized/cut.{image_format}"})
    assert not list(target.parent.iterdir())
    target.write_bytes(encode_photo(image_format)[:1000])
    for _ in range(2):
        run_fetch(manifest, file | {"url": f"{server.url}/unsized/all.{image_format}"})
    assert target.read_bytes() == encode_photo(image_format) and len(server.requests) == 2


def test_local_directory_replaces_download(server, manifest, tmp_path):
    source, file = (
        tmp_path / "stick",
        {"url": f"{server.url}/barn.png", "reduced_sha256": PHOTO_SHA256},
    )
    (source / "deep").mkdir(parents=True)
    (source / "barn.png").write_bytes(b"another image")
    with pytest.raises(SynthError, match="lacks files"):
        run_fetch(manifest, file, "--from", source)
    (source / "deep" / "BARN.jpg").write_bytes(PHOTO)
    assert (run_fetch(manifest, file, "--from", source) / "barn.jpg").read_bytes() == PHOTO
    assert not server.requests


def test_builtin_entries_are_pinned_credited_and_unused():
    optional = load_manifest(None).optional
    for asset in optional.values():
        assert asset.credit and asset.licence != "not stated" and "SA" not in asset.licence
        for file in asset.files:
            assert file.url.startswith("https://")
            assert len(file.sha256) == 64 or re.search(r"/[0-9a-f]{40}/", file.url)
            assert len(file.sha256 if asset.species else file.reduced_sha256) == 64
    used = load_spec(None, None, 0, {}).to_metadata()["assets"]
    assert not optional.keys() & {key.partition("/")[2] for key in used}
    with pytest.raises(SynthError, match="assets fetch bicolor_cat"):
        load_spec(None, None, 0, {"animals": ["bicolor_cat"]})
