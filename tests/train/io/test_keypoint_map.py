"""Annotations with user-defined keypoint names, and ``--keypoint-map``."""

import json

import pytest

from pettrack_train.errors import PetTrackError
from pettrack_train.io.annotations.keypoint_map import KeypointMap
from pettrack_train.io.annotations.keypoint_matching import match_keypoint_set
from pettrack_train.io.annotations.keypoint_sets import keypoint_set
from pettrack_train.io.annotations.keypoint_suggestions import suggest_keypoint_name
from pettrack_train.pipelines.evaluate import evaluate
from pettrack_train.pipelines.predict.run import predict
from support.prediction import SKELETON, TemplateModel, make_exact_coco, run_cli, write_coco

NATIVE_NAMES = SKELETON.keypoint_names
NAME_MAP = {
    "girth": "back",
    "nose": "nose",
    "LF_fetlock": "left_front_fetlock",
    "poll": "poll",
    "Nearhindhock": "left_hock",
}
AMBIGUOUS_NAMES = ["nose", "left_shoulder", "left_elbow", "left_hip", "left_front_paw"]


def write_map(directory, text):
    (directory / "map.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory / "map.yaml"


def write_labels(directory, name_map):
    content = make_exact_coco(list(name_map.values()))
    content["categories"][0]["keypoints"] = list(name_map)
    return write_coco(directory, content)


def get_pck_by_keypoint(report):
    return {name: score["value"] for name, score in report["all"]["keypoints"].items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("LF_fetlock", "left_front_fetlock"),
        ("RH_hock", "right_hock"),
        ("Nearhindhock", "left_hock"),
        ("Offfrontfoot", "right_front_paw"),
        ("Nearknee", "left_carpus"),
        ("hoofHR", "right_back_paw"),
        ("lfetlock", None),
        ("Wither", "withers"),
        ("left_sholder", "left_shoulder"),
        ("snout", "nose"),
        ("LF_hock", None),
        ("girth_marker", None),
        ("Eye", None),
        ("", None),
    ],
)
def test_suggested_native_name(name, expected):
    assert suggest_keypoint_name(name, NATIVE_NAMES) == expected


def test_suggested_map_adds_unmatched_keypoints(tmp_path):
    labels = write_labels(tmp_path, NAME_MAP)
    report = evaluate(labels, model=TemplateModel())
    assert get_pck_by_keypoint(report) == {"nose": 100, "poll": 100}
    (note,) = report["notes"]
    assert "'girth', 'LF_fetlock', 'Nearhindhock'" in note
    suggested = write_map(tmp_path, note.partition("\n")[2] + "\n  girth: null")
    mapped = evaluate(labels, model=TemplateModel(), keypoint_map=str(suggested))
    assert get_pck_by_keypoint(mapped) == dict.fromkeys(list(NAME_MAP.values())[1:], 100)
    assert mapped["notes"] == []


@pytest.mark.parametrize("keypoints", [None, "native", "animal-pose"])
def test_map_applies_to_predict_and_stored_results(tmp_path, keypoints):
    name_map = {"L eye": "right_eye", "left_ear": "right_ear", "right_ear": "left_ear"}
    labels = write_labels(tmp_path, {"collar": "back"} | name_map)
    path = write_map(tmp_path, json.dumps(name_map))
    options = {"boxes": labels, "keypoint_map": path, "keypoints": keypoints, "overlays": False}
    result = predict(tmp_path, tmp_path / "out", model=TemplateModel(), **options)
    if keypoints is None:
        assert result.entries[0]["keypoint_names"] == list(name_map)
        assert "'collar'" in result.notes[0]
    stored = ("--predictions", tmp_path / "out/predictions.json", "--keypoint-map", path)
    report = json.loads(run_cli("evaluate", labels, *stored, "--json").stdout)
    assert get_pck_by_keypoint(report) == dict.fromkeys(name_map.values(), 100)


def test_boxes_are_used_when_no_name_matches(tmp_path):
    labels = write_labels(tmp_path, {"p1": "nose", "snout": "poll"})
    with pytest.raises(PetTrackError, match=r"(?s)has no 'p1', 'snout'.*snout: nose"):
        evaluate(labels, model=TemplateModel())
    result = predict(tmp_path, tmp_path / "out", model=TemplateModel(), boxes=labels)
    assert result.entries[0]["keypoint_names"] == list(NATIVE_NAMES)
    assert "has no 'p1', 'snout'" in result.notes[0]


def test_conflicting_definitions_require_explicit_set(tmp_path):
    labels, model = write_coco(tmp_path, make_exact_coco(AMBIGUOUS_NAMES)), TemplateModel()
    with pytest.raises(PetTrackError, match="ap10k and native, which define 'left_shoulder'"):
        evaluate(labels, model=model)
    with pytest.raises(PetTrackError, match="ap10k and native"):
        predict(tmp_path, tmp_path / "out", model=model, boxes=labels)
    for text, name in (
        ("keypoint_set: AP10K", "ap10k"),
        ("keypoint_set: native", "native"),
        ("left_elbow: left_elbow", "native"),
    ):
        report = evaluate(labels, model=model, keypoint_map=write_map(tmp_path, text))
        assert (report["keypoint_set"], report["all"]["pck"]["value"] == 100) == (
            name,
            name == "native",
        )
    predict(tmp_path, tmp_path / "out", model=model, boxes=labels, keypoints="ap10k")
    with pytest.raises(PetTrackError, match="of the set ap10k, but the annotations use native"):
        evaluate(
            labels,
            predictions=tmp_path / "out/predictions.json",
            keypoint_map=tmp_path / "map.yaml",
        )


@pytest.mark.parametrize(
    ("names", "expected_set"),
    [
        ([*AMBIGUOUS_NAMES, "withers"], "native"),
        ([*keypoint_set("ap10k", None).names, "withers", "poll", "chin"], "ap10k"),
        ([*keypoint_set("animal-pose", None).names, "collar"], "animal-pose"),
        (["nose", "left_earbase", "poll"], "native"),
    ],
)
def test_unambiguous_names_select_set(names, expected_set):
    assert match_keypoint_set(names, SKELETON).name == expected_set


def test_ear_base_and_ear_root_are_distinct():
    native = keypoint_set("native", SKELETON)
    assert [NATIVE_NAMES[index] for index in native.get_indices(["L_EarBase", "L ear root"])] == [
        "left_ear",
        "left_ear_root",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_map_keys_remain_strings(tmp_path, encoding):
    text = "01: nose\r\non: poll # top\r\nGe\u0301nou:\u00a0left_carpus\r\ngirth:\r\n"
    keypoint_map = KeypointMap.load(write_map(tmp_path, text.encode(encoding)))
    names = ("01", "on", "génou", "girth", "chin")
    assert list(map(keypoint_map.get_target, names)) == [
        "nose",
        "poll",
        "left_carpus",
        None,
        "chin",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have lines such as"),
        ("a: nose\nA: poll", "line 2 has 'A' a second time"),
        ("a: [nose]", "line 1 must have the form"),
        ("a: nose\n\tb: poll", "line 2"),
        ("[" * 1000, "nested too deeply"),
        (b"g\xe9nou: nose", "not UTF-8"),
        ("keypoint_set: coco", "must be one of native"),
        ("a: left_hok", "maps 'a' to 'left_hok'.*did you mean left_hock"),
        ("a: nose", "'a', 'nose' name one point more than once"),
    ],
    ids=range(9),
)
def test_invalid_map_is_rejected_with_cause(tmp_path, text, message):
    labels = write_labels(tmp_path, {"a": "poll", "nose": "nose"})
    with pytest.raises(PetTrackError, match=message):
        evaluate(labels, model=TemplateModel(), keypoint_map=write_map(tmp_path, text))
