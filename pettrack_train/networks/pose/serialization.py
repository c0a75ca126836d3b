"""Build a pose network from its description, and read and write its model directory."""

import copy
from pathlib import Path

import safetensors.torch
import torch

from pettrack_train.core.paths import StrPath
from pettrack_train.io.atomic import write_atomically
from pettrack_train.models.description import ModelDescription
from pettrack_train.models.graph_template import GRAPH_FILES
from pettrack_train.models.hub import validate_backbone
from pettrack_train.models.weight_files import create_stage_mismatch_error, read_stage_weights
from pettrack_train.networks.backbone import merge_lora
from pettrack_train.networks.onnx_export import export_template
from pettrack_train.networks.paper.network import PaperNetwork
from pettrack_train.networks.pose.dino import DinoNetwork
from pettrack_train.networks.pose.graph import PoseGraph
from pettrack_train.networks.pose.keypoint_remapping import (
    find_source_keypoints,
    remap_keypoint_weights,
)
from pettrack_train.networks.pose_network import PoseNetwork


def build_network(model: ModelDescription, backbone: StrPath | None) -> PoseNetwork:
    """Return an untrained network. ``backbone`` replaces the model hub's DINOv2 weights."""
    if model.preset.is_paper:
        return PaperNetwork(model.preset, model.skeleton)
    network = DinoNetwork(model.preset, model.skeleton, len(model.species), backbone)
    validate_backbone(network.backbone.fingerprint, model.backbone, backbone)
    if model.has_adapted_head:
        network.adapted = copy.deepcopy(network.head)
    return network


def load_network(model: ModelDescription, directory: Path, backbone: StrPath | None) -> PoseNetwork:
    """Return the trained network in ``directory``, with unmerged LoRA adapters."""
    network = build_network(model, backbone)
    for stage in model.weight_stages:
        load_stage(network, directory, stage)
    return network


def load_for_fine_tuning(
    model: ModelDescription, parent_directory: Path, backbone: StrPath | None
) -> PoseNetwork:
    """Load the network in ``parent_directory``, adapted to the description ``model``.

    That may have other species and surface keypoints, and may add LoRA adapters.
    """
    parent = ModelDescription.load(parent_directory)
    network = load_network(parent, parent_directory, backbone)
    if isinstance(network, DinoNetwork):
        if network.adapted is not None:
            network.head, network.adapted = network.adapted, None
        if model.preset.lora_rank and not parent.preset.lora_rank:
            network.backbone.add_lora(model.preset.lora_rank, model.preset.lora_from)
        network.head.remap_species(parent.species, model.species)
    if model.skeleton != parent.skeleton:
        sources = find_source_keypoints(parent.skeleton, model.skeleton, model.mean_pose)
        old_count = len(parent.skeleton.keypoint_names)
        state = remap_keypoint_weights(network.state_dict(), old_count, sources)
        network = build_network(model, backbone)
        network.load_state_dict(state)
    return network


def load_graph(model: ModelDescription, directory: Path, backbone: StrPath | None) -> PoseGraph:
    """Return the inference graph of the model in ``directory``, with merged LoRA adapters."""
    network = load_network(model, directory, backbone)
    merge_lora(network)
    return PoseGraph(network, model)


def write_graphs(model: ModelDescription, directory: Path, backbone: StrPath | None) -> None:
    """Export the ONNX graphs of ``model`` into ``directory``, so that it runs without torch.

    The graphs depend only on the architecture. The float32 graph is written last, so its presence
    implies that the export is complete. The paper's network has no int8 graph.
    """
    graph = PoseGraph(build_network(model, backbone), model)
    for runtime in ("onnx",) if model.preset.is_paper else ("int8", "onnx"):
        int8 = runtime == "int8"
        template = export_template(graph, graph.create_example_inputs(int8), int8)
        template.write(directory / GRAPH_FILES[runtime])


def save_stage(network: PoseNetwork, directory: Path, stage: str) -> None:
    """Write the weights that ``stage`` trains, with matrices in float16."""
    weights = {
        name: (weight.half() if weight.ndim > 1 else weight).cpu().contiguous()
        for name, weight in network.get_stage_weights(stage).items()
    }
    write_atomically(directory / f"{stage}.safetensors", safetensors.torch.save(weights))


def load_stage(network: PoseNetwork, directory: Path, stage: str) -> None:
    """Load the weights that :func:`save_stage` wrote into ``network``."""
    arrays = read_stage_weights(directory, stage)
    expected = {name: weight.shape for name, weight in network.get_stage_weights(stage).items()}
    if expected != {name: array.shape for name, array in arrays.items()}:
        raise create_stage_mismatch_error(directory, stage)
    weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
    network.load_state_dict(weights, strict=False)
