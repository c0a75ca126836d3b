"""A dataset is not resumed by a Cycles engine whose images look different."""

import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.io.dataset_directory import DatasetDirectory, load_compatible_index
from pettrack_synth.utils.errors import SynthError


def test_dataset_without_cycles_version_is_not_resumed(tmp_path):
    metadata = load_spec(overrides={"quality": "standard"}).to_metadata()
    stored = {key: value for key, value in metadata.items() if key != "cycles_version"}
    DatasetDirectory(tmp_path, stored, 4, 2).close()
    with pytest.raises(SynthError, match="another version of the cycles engine"):
        load_compatible_index(tmp_path, metadata)
    assert "cycles_version" not in load_spec().to_metadata()
