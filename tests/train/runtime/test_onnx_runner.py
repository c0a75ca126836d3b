"""Running an exported module in ONNX Runtime, and the graph cache."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from timm.models.vision_transformer import Block
from torch import nn

from pettrack_train.errors import PetTrackError
from pettrack_train.models.hub import compute_weights_fingerprint
from pettrack_train.networks.onnx_export import export_template, get_weight_arrays
from pettrack_train.runtime.graph_cache import CHECKSUM_FILE, MAX_CACHE_ENTRIES, open_cache_entry
from pettrack_train.runtime.onnx_runner import OnnxRunner


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caché"))
    return tmp_path / "caché"


class LayerGraph(nn.Module):
    INPUTS = ("tokens",)
    OUTPUTS = ("result",)

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, tokens):
        return (self.layer(tokens),)


def create_onnx_runner(graph, int8):
    template = export_template(graph, (torch.zeros(1, 20, 96),), int8)
    weights = get_weight_arrays(graph)
    return OnnxRunner(template, lambda: weights, compute_weights_fingerprint(weights))


def test_outlier_token_does_not_degrade_other_tokens_in_int8():
    torch.manual_seed(0)
    block, tokens = Block(96, 2, qkv_bias=True, init_values=0.5), torch.randn(1, 20, 96)
    block.norm2 = nn.Identity()
    graph = LayerGraph(block)
    tokens[0, 3] *= 1000
    block.mlp.fc1 = nn.Conv1d(20, 20, 1, groups=20)  # Not quantized, so the outlier reaches fc2.
    block.mlp.fc2 = nn.Linear(96, 96)
    actual = create_onnx_runner(graph, int8=True)(tokens.numpy())["result"] - tokens.numpy()
    expected = (graph(tokens)[0] - tokens).detach().numpy()
    errors = np.linalg.norm(actual - expected, axis=2) / np.linalg.norm(expected, axis=2)
    assert 1e-3 < errors.max() < 0.03


def test_int8_result_is_independent_of_batch_and_thread_count():
    runner = create_onnx_runner(LayerGraph(nn.Linear(96, 96)), int8=True)
    batch = (torch.randn(3, 20, 96) * torch.tensor([1, 100, 1])[:, None, None]).numpy()
    with ThreadPoolExecutor(3) as pool:
        unbatched = list(pool.map(runner.with_threads(2), batch[:, None]))
    actual = [outputs["result"][0] for outputs in unbatched]
    np.testing.assert_array_equal(actual, runner(batch)["result"])


def test_cache_entry_is_reused_unless_graph_changes(cache_directory):
    layer, tokens = nn.Linear(96, 32), torch.randn(1, 20, 96)
    for activation, entry_count in ((nn.ReLU(), 1), (nn.ReLU(), 1), (nn.Tanh(), 2)):
        graph = LayerGraph(nn.Sequential(layer, activation))
        actual = create_onnx_runner(graph, int8=False)(tokens.numpy())["result"]
        np.testing.assert_allclose(actual, graph(tokens)[0].detach(), atol=1e-5)
        assert len(list(cache_directory.rglob("*.onnx"))) == entry_count


def test_different_weights_do_not_share_cache_entry():
    tokens = torch.randn(1, 20, 96)
    for graph in (LayerGraph(nn.Linear(96, 300)), LayerGraph(nn.Linear(96, 300))):
        actual = create_onnx_runner(graph, int8=False)(tokens.numpy())["result"]
        np.testing.assert_allclose(actual, graph(tokens)[0].detach(), atol=1e-5)


def test_cache_evicts_least_recently_used_and_discards_partial_entries():
    created_keys = []

    def access_entry(key):
        with open_cache_entry(key, lambda _: created_keys.append(key)) as directory:
            return directory

    def write_partially(directory):
        (directory / "partial").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_cache_entry("frequent", write_partially):
        pass
    for index in range(2 * MAX_CACHE_ENTRIES):
        directory = access_entry("frequent")
        access_entry(index)
    assert created_keys.count("frequent") == 1
    assert [path.name for path in directory.iterdir()] == [CHECKSUM_FILE]
    assert len(list(directory.parent.iterdir())) == MAX_CACHE_ENTRIES


def test_unwritable_cache_error_names_environment_variable(cache_directory):
    cache_directory.touch()
    with pytest.raises(PetTrackError, match="XDG_CACHE_HOME"), open_cache_entry("key", print):
        pass
