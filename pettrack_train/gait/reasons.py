"""Reasons why a gait or a measure is missing. Their text is written to ``gait.json``."""

from typing import NamedTuple


class Reason(NamedTuple):
    """The cause of a missing result, and recording advice that avoids it."""

    cause: str
    advice: str


LEGS_OCCLUDED = Reason(
    "The legs are hidden or out of the picture.",
    "Film the whole animal from the side, on bare ground, with nothing in front of it.",
)
TOO_FEW_STRIDES = Reason(
    "There are too few regular strides.",
    "Film at least four strides at a steady speed, on a straight line.",
)
LOW_FRAME_RATE = Reason(
    "There are too few frames in a stride.",
    "Film at 60 frames a second, in good light.",
)
UNKNOWN_PATTERN = Reason(
    "The order of the legs fits no gait; left and right may have been mistaken for each other.",
    "Film from the side and from nearer, in even light.",
)
AMBLE = Reason(
    "The feet land in the order of a walk but stay down too briefly, as in a tölt or an amble.",
    "Such gaits are not measured; film the walk or the trot.",
)
NOT_FORWARDS = Reason(
    "The feet do not step forwards.",
    "Film the animal as it moves straight ahead, in a video that is not played in reverse.",
)
NOT_STANDING = Reason(
    "The animal is not seen to be on its feet.",
    "Film it as it walks or trots past the camera.",
)
NOT_SIDE_VIEW = Reason(
    "From the front or from behind, footfalls, lengths and angles cannot be measured.",
    "Film from the side as well.",
)
NO_GROUND = Reason(
    "The ground could not be found, so footfalls and lengths are not measured.",
    "Keep the feet and some level ground in the picture.",
)
NO_FOOTFALLS = Reason(
    "No whole stride shows clearly when the feet land and lift.",
    "Film at least four strides from the side, at 60 frames a second, with the feet in view.",
)
SUSPECTED_SLOW_MOTION = Reason(
    "The strides are too slow for this gait, so the video is taken to be in slow motion, "
    "and neither durations nor speeds are given.",
    "Give the rate at which it was filmed with --capture-rate.",
)
UNKNOWN_FRAME_RATE = Reason(
    "The video does not state its frame rate, so neither times nor speeds are given.",
    "Give the rate at which it was filmed with --capture-rate.",
)
TROT_TOO_SHORT = Reason(
    "The trot is too short to measure its symmetry.",
    "Film ten strides or more on a straight line, with the head and the back in view.",
)
