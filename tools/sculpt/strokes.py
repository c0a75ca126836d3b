"""Brush strokes that add muscles, tendons, bony landmarks and facial planes to the capsules.

Strokes are defined on a species' base shape, in the units of ``anatomy``. A path of (forward, up)
pairs is projected through the body from the side; a path of triples is in 3D.
"""

from dataclasses import dataclass
from typing import Literal

from tools.sculpt.anatomy import Point


@dataclass(frozen=True)
class Stroke:
    """One application of a brush with a Gaussian falloff of ``radius`` around ``path``."""

    path: tuple[tuple[float, ...], ...]
    radius: float
    inflation: float = 0.0  # along the surface normal
    translation: Point = (0, 0, 0)
    smoothing_iterations: int = 0
    mask: Literal["all", "flank", "jaw", "skull"] = "all"  # "flank" is the lateral-facing surface


def _inflate_flank(radius: float, inflation: float, *path: tuple[float, float]) -> Stroke:
    return Stroke(path, radius, inflation, mask="flank")


def _inflate_skin(radius: float, inflation: float, *path: tuple[float, ...]) -> Stroke:
    return Stroke(path, radius, inflation)


def _drag_skin(radius: float, translation: Point, *path: tuple[float, ...]) -> Stroke:
    return Stroke(path, radius, translation=translation)


def _smooth_skin(radius: float, iterations: int, *path: tuple[float, ...]) -> Stroke:
    return Stroke(path, radius, smoothing_iterations=iterations)


# fmt: off
_CAT_HEAD = (
    _smooth_skin(.38, 22, (.9, 0, .4), (.85, .35, .38)),  # one slope from ears to nose
    _inflate_skin(.16, .08, (1.0, 0, .18), (1.08, 0, .02)),  # bridge
    _drag_skin(.26, (0, 0, -.09), (1.27, 0, -.16)),  # nose
    _drag_skin(.3, (0, 0, .035), (.94, .44, .05)),  # eye
    _inflate_skin(.2, .06, (.95, .3, -.2), (.8, .42, -.45)),  # whisker pad into cheek
    _smooth_skin(.22, 6, (1.05, .2, 0), (.9, .4, -.3)),
    # upper lip
    Stroke(((1.15, .12, -.72), (.8, .3, -.72)), .16, translation=(-.02, 0, .05), mask="skull"),
    Stroke(((1.0, 0, -.78), (.6, .1, -.82)), .24, .07, (-.02, 0, -.02), mask="jaw"),  # chin
    _inflate_skin(.36, -.12, (.5, .72, -.58)),  # wedge-shaped face
    _inflate_skin(.4, -.04, (.5, .2, .68)),  # a flat crown
    _inflate_skin(.3, -.05, (.45, .8, .25)),  # temple
    _inflate_skin(.4, .08, (-.1, .92, -.1)),  # cheek ruff
    _inflate_skin(.26, .09, (-.1, .8, .42)),  # base of the ear
    _inflate_skin(.13, .03, (.97, .24, .25), (.85, .5, .32)),  # brow
    _inflate_skin(.1, -.015, (1.0, 0, .35), (.6, 0, .7)),  # furrow
)
_CAT_BODY = (
    _inflate_skin(.12, .06, (1.0, .14, .92), (1.04, .13, .98)),  # sides of the neck
    _inflate_skin(.1, .045, (1.0, 0, .78), (.97, .12, .8)),  # breast
    _inflate_skin(.1, .022, (.72, .04, 1.0), (.8, .08, 1.0)),  # shoulder blades
    _inflate_skin(.07, .02, (.99, 0, 1.1)),  # scruff
    _smooth_skin(.13, 22, (1.0, .1, .72), (1.03, .12, .95)),
    _drag_skin(.16, (0, 0, -.05), (.22, 0, .5), (.55, 0, .46)),  # belly pouch
    _inflate_skin(.2, .045, (.25, .2, .66), (.6, .2, .64)),  # coat and fat on the flanks
    _inflate_skin(.17, .04, (.85, .2, .72), (.92, .1, .62)),  # shoulders
    _inflate_skin(.2, .035, (-.03, .22, .72)),  # haunches
    _inflate_skin(.12, .012, (-.35, .88), (-1.2, .65)),  # tail
    _inflate_skin(.06, .02, (.17, .2, .6), (.17, .2, .72)),  # flank fold
    _drag_skin(.11, (-.055, 0, -.005), (-.16, .52)),  # breeches
    _drag_skin(.06, (-.022, 0, 0), (.71, .5)),  # elbow fold
    _inflate_skin(.14, .017, (.8, .4)),  # forearm
    _smooth_skin(.09, 10, (.72, .52), (.86, .45)),
    _smooth_skin(.1, 8, (-.22, .36), (-.1, .5), (.16, .65)),
    _inflate_skin(.045, -.005, (.84, .13)),
    _inflate_skin(.05, -.005, (-.17, .14)),
    _drag_skin(.035, (-.008, 0, -.004), (.98, .05)),
    _drag_skin(.035, (-.008, 0, -.004), (-.04, .05)),
    _drag_skin(.035, (.012, 0, .004), (.815, .03)),
    _drag_skin(.035, (.012, 0, .004), (-.2, .03)),
)
_DOG_HEAD = (
    _inflate_skin(.25, .07, (.9, .52, -.25), (.8, .55, -.55)),  # muzzle into cheek
    _inflate_skin(.2, .06, (1.1, 0, .25)),  # stop
    _smooth_skin(.3, 10, (1.05, .1, .25), (.95, .5, -.2), (.75, .58, -.6)),
    _smooth_skin(.3, 6, (.8, .35, .55)),
    _inflate_skin(.4, -.09, (.15, .85, -.6)),  # flat cheek
    _inflate_skin(.17, .05, (.72, .68, -.02), (0, .92, .05)),  # cheekbone
    _inflate_skin(.2, -.04, (.45, .7, .45)),  # temple
    _inflate_skin(.16, .04, (.95, .28, .45), (.78, .52, .48)),  # brow
    _inflate_skin(.12, -.045, (1.05, 0, .35), (.3, 0, .88)),  # furrow
    _inflate_skin(.2, -.055, (1.2, .4, .02), (1.75, .35, -.02)),  # sides of the bridge
    _inflate_skin(.2, .03, (1.95, .38, -.45)),  # whisker pad
    Stroke(((2.2, .1, -.78),), .3, translation=(-.08, 0, .09), mask="skull"),  # receding lip
    Stroke(((1.25, .45, -.78),), .3, translation=(0, .01, -.07), mask="skull"),  # flew
    Stroke(((.7, .35, -.85), (1.9, .1, -.85)), .25, .035, mask="jaw"),
    _inflate_skin(.3, .06, (-.3, .8, .4)),  # base of the ear
)
_DOG_BODY = (
    _inflate_skin(.07, .022, (.89, .07, .8), (.96, .09, .97)),  # loose skin of the neck
    _smooth_skin(.08, 12, (.9, .05, .66), (.88, .1, .8), (1.0, .1, 1.02)),
    _drag_skin(.06, (-.022, 0, 0), (-.09, .5)),  # hamstring
    _drag_skin(.05, (.022, 0, -.01), (.12, .1, .65)),  # flank fold
    _smooth_skin(.06, 5, (-.09, .5), (.1, .52), (.12, .68)),
    _inflate_flank(.03, -.011, (.6, .88), (.63, .72), (.665, .57)),  # behind the shoulder
    _inflate_flank(.05, .012, (.72, .66), (.71, .58)),  # triceps
    _inflate_flank(.025, .007, (.7, .92), (.81, .74)),  # spine of the scapula
    _inflate_flank(.025, -.007, (.77, .93), (.86, .78)),
    _inflate_flank(.02, -.006, (.81, .68), (.77, .54)),
    _inflate_flank(.06, -.016, (.17, .8), (.15, .72)),  # flank
    _inflate_flank(.09, .01, (.36, .74), (.48, .7)),  # ribs
    _inflate_flank(.035, .008, (.07, .9)),  # hip and thigh
    _inflate_flank(.06, .008, (0, .7)),
    _inflate_flank(.02, -.008, (-.1, .8), (-.09, .65), (-.04, .52)),
    _inflate_flank(.02, -.016, (-.125, .38), (-.165, .3)),  # before the Achilles tendon
    _drag_skin(.035, (-.012, 0, .004), (-.17, .35)),
    _drag_skin(.03, (-.012, 0, 0), (.68, .11, .5)),  # point of the elbow
    _inflate_flank(.035, .005, (.76, .44)),
    _inflate_skin(.06, -.006, (.755, .26)),
    _inflate_flank(.014, -.005, (.735, .34), (.735, .22)),
    _inflate_skin(.022, .003, (.755, .17)),  # carpus and carpal pad
    _drag_skin(.018, (-.01, 0, 0), (.712, .155)),
    _inflate_skin(.035, -.006, (.765, .1)),
    _inflate_skin(.06, -.007, (-.148, .14)),
    _drag_skin(.03, (.014, 0, .003), (.735, .03)),
    _drag_skin(.03, (.014, 0, .003), (-.18, .03)),
    _drag_skin(.03, (-.006, 0, -.012), (.87, .05)),
    _drag_skin(.03, (-.008, 0, -.012), (-.055, .05)),
)
_HORSE_HEAD = (
    _smooth_skin(.45, 14, (.8, .7, .55)),
    _inflate_skin(.55, .1, (.3, .6, .5), (1.2, .6, .4)),  # a broad forehead
    _inflate_skin(.2, .07, (.6, .85, .5), (.95, .75, .62)),  # brow
    _inflate_skin(.18, -.08, (.3, .68, .68)),  # hollow over the eye
    _inflate_skin(.5, .09, (.8, .9, -.8)),  # jowl
    _inflate_skin(.15, .1, (1.1, .88, -.12), (2.0, .72, -.15)),  # facial crest
    _smooth_skin(.4, 8, (1.7, .6, -.9), (1.6, .5, -1.4)),
    _inflate_skin(.28, -.07, (2.2, .55, .2), (3.0, .5, .12)),  # side of the nasal bone
    _inflate_skin(.25, .05, (2.2, .65, -.55), (3.0, .58, -.45)),  # cheek muscle
    _inflate_skin(.36, .13, (3.7, .45, .18)),  # rim of the nostril
    _inflate_skin(.3, .06, (3.95, .25, -.35)),  # upper lip
    Stroke(((3.55, 0, -.95),), .35, .14, mask="jaw"),  # chin
    Stroke(((2.9, 0, -1.1),), .3, -.05, mask="jaw"),  # chin groove
)
_HORSE_BODY = (
    _drag_skin(.05, (-.016, 0, 0), (-.1, .56)),  # hamstring
    _drag_skin(.05, (.02, 0, -.008), (.1, .12, .63)),  # flank fold
    _smooth_skin(.05, 6, (-.1, .56), (.08, .6), (.11, .72)),
    _smooth_skin(.07, 8, (.3, .58), (.32, .8)),
    _inflate_skin(.06, .012, (.53, 0, .98)),  # withers
    _inflate_skin(.09, .012, (.2, .1, .62)),
    _inflate_skin(.08, .012, (-.08, .07, .94)),
    _inflate_flank(.028, -.012, (.5, .88), (.545, .74), (.585, .62)),  # behind the shoulder
    _inflate_flank(.045, .016, (.635, .7), (.63, .65)),  # triceps
    _inflate_flank(.03, .011, (.6, .91), (.74, .75)),  # spine of the scapula
    _inflate_flank(.024, -.01, (.65, .96), (.73, .86), (.79, .77)),  # before the shoulder
    _inflate_flank(.016, -.009, (.665, .8), (.7, .7), (.69, .62)),
    _inflate_flank(.014, -.008, (.61, .595), (.68, .605), (.75, .63)),  # under the arm
    _inflate_flank(.015, -.009, (.8, .815), (.87, .91), (.94, .99)),  # jugular groove
    _inflate_flank(.026, .007, (.78, .87), (.93, 1.04)),
    _inflate_flank(.035, -.006, (.71, .96), (.85, 1.05)),
    _inflate_flank(.025, .006, (.72, 1.04), (.92, 1.14)),
    _inflate_skin(.017, -.014, (.835, 0, .72), (.78, 0, .6)),  # between the pectorals
    _inflate_skin(.035, .009, (.81, .045, .65)),
    _inflate_flank(.045, -.018, (.135, .82), (.115, .73)),  # flank
    _inflate_flank(.028, .012, (.085, .9)),  # point of the hip
    _inflate_flank(.07, .01, (.27, .73), (.38, .72)),  # ribs
    _inflate_flank(.016, -.009, (-.11, .88), (-.135, .76), (-.095, .62)),  # between the hamstrings
    _inflate_flank(.022, -.009, (-.02, .83), (-.015, .72), (.025, .63)),
    _inflate_flank(.04, .01, (.04, .74)),
    _inflate_flank(.04, .009, (-.075, .74)),
    _inflate_flank(.016, -.007, (-.07, .6), (-.01, .57), (.05, .585)),  # over the gaskin
    _inflate_flank(.028, .008, (-.04, .52)),
    _inflate_flank(.014, -.012, (-.115, .47), (-.14, .395)),  # before the Achilles tendon
    _drag_skin(.028, (-.009, 0, 0), (-.145, .44)),
    _inflate_skin(.028, .005, (-.13, .345)),
    _inflate_flank(.028, .008, (.675, .53)),  # forearm
    _inflate_flank(.01, -.005, (.655, .54), (.66, .38)),
    _inflate_skin(.022, .005, (.674, .295)),  # knee
    _drag_skin(.014, (-.007, 0, 0), (.643, .31)),
    _inflate_flank(.008, -.004, (.664, .25), (.664, .15)),
    _inflate_flank(.008, -.004, (-.14, .29), (-.138, .15)),
    _inflate_skin(.02, .005, (.67, .112)),  # fetlocks
    _inflate_skin(.02, .005, (-.133, .116)),
    _inflate_skin(.016, -.005, (.688, .073)),  # pasterns
    _inflate_skin(.016, -.005, (-.113, .075)),
)
_COW_HEAD = (
    _smooth_skin(.45, 10, (.65, .7, .5)),
    _inflate_skin(.5, .08, (.3, .6, .5), (1.0, .5, .4)),
    _smooth_skin(.4, 8, (1.3, .6, -.8)),
)
_COW_BODY = (
    _inflate_skin(.04, .03, (.07, .13, .95)),  # hooks and pins
    _inflate_skin(.035, .02, (-.17, .07, .9)),
    _inflate_flank(.06, -.028, (.19, .84)),  # hollow of the flank
    _inflate_flank(.035, -.014, (.63, .88), (.66, .7), (.69, .54)),
    _inflate_flank(.03, -.012, (.8, .93), (.92, .72)),
    _inflate_flank(.04, -.012, (-.06, .84), (-.08, .68)),
    _drag_skin(.06, (.02, 0, -.04), (.97, 0, .58), (1.1, 0, .74)),  # dewlap
    _inflate_flank(.016, -.012, (-.115, .45), (-.14, .38)),
    _smooth_skin(.06, 6, (-.1, .54), (.1, .58)),
)
# fmt: on

# The body strokes and the head strokes of each species.
STROKES: dict[str, tuple[tuple[Stroke, ...], tuple[Stroke, ...]]] = {
    "dog": (_DOG_BODY, _DOG_HEAD),
    "cat": (_CAT_BODY, _CAT_HEAD),
    "horse": (_HORSE_BODY, _HORSE_HEAD),
    "cow": (_COW_BODY, _COW_HEAD),
    "sheep": ((), _COW_HEAD[:1]),
}
