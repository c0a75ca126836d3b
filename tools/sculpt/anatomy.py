"""The measurements of each species.

Body lengths are in withers heights, and a point is (forward, left, up) on the left side. The head
frame has its origin at the skull's center, x along the muzzle, and the skull radius as its unit.
A pair of radii is (lateral, sagittal). Angles are degrees.
"""

from dataclasses import dataclass, replace

Point = tuple[float, float, float]
Radii = tuple[float, float]


@dataclass(frozen=True)
class Head:
    """The dimensions of the skull and face, in the head frame."""

    radius: float
    pitch: float
    skull: Point
    length: float
    muzzle_drop: float
    muzzle: tuple[Radii, Radii]
    lip: float
    cheek_position: Point
    cheek: Point
    jaw_drop: tuple[float, float]
    jaw: tuple[Radii, Radii]
    eye_position: Point
    eye_yaw: float
    eye_slant: float
    eye_size: Radii
    nose: Point
    nose_taper: float  # from 0, an oval, to 1, an inverted triangle
    nostril: float
    ear_position: Point
    ear_size: Radii
    ear_lean: float
    ear_yaw: float
    ear_leaf: float  # from 0, a triangle, to 1, a leaf shape with a narrow base


@dataclass(frozen=True)
class Anatomy:
    """Joint positions and capsule radii in the rest pose."""

    spine: tuple[Point, ...]
    trunk: tuple[Point, ...]  # (top, bottom, half width) at the pelvis, loin, back and chest
    neck: tuple[Radii, Radii, Radii]
    front_leg: tuple[Point, ...]
    hind_leg: tuple[Point, ...]
    shoulder: Radii
    forearm: Radii
    thigh: Radii
    gaskin: Radii
    cannon: float
    joint_scale: float  # the radius of the carpus, hock and fetlock relative to the cannon
    foot: Point
    hoofed: bool
    tail_position: Point
    tail_length: float
    tail: tuple[float, ...]
    head: Head


# fmt: off
_DOG = Anatomy(
    spine=((0, 0, .87), (.2, 0, .88), (.42, 0, .87), (.63, 0, .85),
           (.79, 0, .84), (.89, 0, .96), (.98, 0, 1.07)),
    trunk=((.955, .68, .125), (.965, .645, .125), (.965, .535, .16), (.985, .49, .155)),
    neck=((.135, .165), (.112, .125), (.098, .108)),
    front_leg=((.69, .06, .91), (.85, .1, .7), (.74, .115, .5), (.755, .1, .17),
               (.772, .1, .055), (.81, .1, .035)),
    hind_leg=((-.04, .085, .8), (.055, .135, .51), (-.15, .115, .245), (-.145, .115, .055),
              (-.11, .115, .035)),
    shoulder=(.062, .105), forearm=(.048, .062), thigh=(.078, .155), gaskin=(.046, .078),
    cannon=.036, joint_scale=1.14, foot=(.062, .047, .04), hoofed=False,
    tail_position=(-.12, 0, .895), tail_length=.62, tail=(.04, .036, .033, .029, .023, .012),
    head=Head(
        radius=.128, pitch=-12, skull=(1.08, .95, .92), length=2.3, muzzle_drop=.3,
        muzzle=((.6, .54), (.43, .37)), lip=.3, cheek_position=(.1, .42, -.36),
        cheek=(.75, .55, .6),
        jaw_drop=(.66, .72), jaw=((.52, .34), (.27, .16)),
        eye_position=(.88, .43, .24), eye_yaw=28, eye_slant=4, eye_size=(.16, .125),
        nose=(.18, .245, .21), nose_taper=.3, nostril=.08, ear_position=(-.25, .68, .58),
        ear_size=(.5, 1.2), ear_lean=20, ear_yaw=28, ear_leaf=.2),
)
_CAT = Anatomy(
    spine=((0, 0, .91), (.24, 0, .94), (.48, 0, .91), (.72, 0, .86),
           (.89, 0, .84), (.99, 0, .93), (1.08, 0, 1.03)),
    trunk=((1.02, .6, .185), (1.05, .52, .215), (1.02, .49, .22), (.985, .48, .185)),
    neck=((.16, .19), (.145, .16), (.125, .125)),
    front_leg=((.79, .07, .91), (.93, .115, .69), (.79, .135, .46), (.83, .105, .15),
               (.86, .1, .06), (.9, .1, .04)),
    hind_leg=((-.05, .11, .83), (.1, .17, .53), (-.2, .125, .29), (-.16, .115, .06),
              (-.115, .115, .04)),
    shoulder=(.078, .125), forearm=(.062, .078), thigh=(.115, .21), gaskin=(.06, .105),
    cannon=.048, joint_scale=1.06, foot=(.075, .062, .05), hoofed=False,
    tail_position=(-.16, 0, .93), tail_length=1.05, tail=(.054, .048, .047, .046, .044, .036),
    head=Head(
        radius=.185, pitch=-8, skull=(1.0, .95, .82), length=1.3, muzzle_drop=.25,
        muzzle=((.36, .4), (.17, .17)), lip=.225, cheek_position=(.1, .42, -.3),
        cheek=(.7, .55, .5),
        jaw_drop=(.58, .64), jaw=((.48, .28), (.2, .14)),
        eye_position=(.86, .39, .08), eye_yaw=27, eye_slant=13, eye_size=(.2, .175),
        nose=(.075, .125, .1), nose_taper=.85, nostril=.032, ear_position=(-.02, .58, .56),
        ear_size=(.47, .86), ear_lean=24, ear_yaw=30, ear_leaf=0),
)
_HORSE = Anatomy(
    spine=((0, 0, .89), (.17, 0, .89), (.35, 0, .87), (.53, 0, .85),
           (.68, 0, .81), (.84, 0, .995), (.995, 0, 1.11)),
    trunk=((.995, .68, .145), (.97, .605, .165), (.935, .545, .185), (.975, .545, .14)),
    neck=((.1, .195), (.068, .13), (.052, .076)),
    front_leg=((.59, .045, .91), (.76, .09, .71), (.66, .105, .57), (.672, .08, .29),
               (.672, .075, .108), (.698, .075, .05)),
    hind_leg=((-.055, .085, .83), (.04, .13, .59), (-.135, .085, .35), (-.13, .08, .112),
              (-.104, .08, .05)),
    shoulder=(.056, .1), forearm=(.04, .058), thigh=(.088, .16), gaskin=(.044, .075),
    cannon=.0215, joint_scale=1.45, foot=(.048, .043, .05), hoofed=True,
    tail_position=(-.15, 0, .935), tail_length=.66, tail=(.028, .036, .048, .054, .046, .018),
    head=Head(
        radius=.076, pitch=-48, skull=(1.15, .92, .9), length=4.15, muzzle_drop=.12,
        muzzle=((.8, .86), (.56, .56)), lip=.36, cheek_position=(.75, .36, -.8),
        cheek=(1.2, .52, 1.1),
        jaw_drop=(.95, .6), jaw=((.74, .8), (.45, .36)),
        eye_position=(.95, .88, .3), eye_yaw=66, eye_slant=-14, eye_size=(.27, .19),
        nose=(.02, .02, .02), nose_taper=0, nostril=.23, ear_position=(-.55, .5, .55),
        ear_size=(.36, 1.35), ear_lean=14, ear_yaw=45, ear_leaf=.75),
)
_COW = Anatomy(
    spine=((0, 0, .9), (.22, 0, .9), (.45, 0, .89), (.67, 0, .87),
           (.83, 0, .79), (.98, 0, .86), (1.13, 0, .94)),
    trunk=((1.0, .58, .17), (.985, .44, .22), (.975, .41, .245), (1.0, .44, .175)),
    neck=((.115, .22), (.082, .165), (.07, .1)),
    front_leg=((.72, .06, .91), (.88, .115, .66), (.77, .13, .48), (.785, .105, .26),
               (.785, .1, .095), (.805, .1, .045)),
    hind_leg=((-.06, .105, .84), (.04, .155, .56), (-.135, .105, .33), (-.115, .1, .1),
              (-.092, .1, .045)),
    shoulder=(.066, .115), forearm=(.046, .064), thigh=(.088, .165), gaskin=(.048, .082),
    cannon=.027, joint_scale=1.35, foot=(.05, .044, .045), hoofed=True,
    tail_position=(-.17, 0, .96), tail_length=.72, tail=(.026, .018, .015, .015, .028, .016),
    head=Head(
        radius=.102, pitch=-42, skull=(1.1, .98, .9), length=3.1, muzzle_drop=.2,
        muzzle=((.8, .82), (.6, .52)), lip=.34, cheek_position=(.5, .38, -.7), cheek=(1.0, .52, .9),
        jaw_drop=(.85, .62), jaw=((.7, .62), (.44, .26)),
        eye_position=(.75, .88, .25), eye_yaw=60, eye_slant=-8, eye_size=(.23, .17),
        nose=(.22, .52, .36), nose_taper=.1, nostril=.13, ear_position=(-.4, .85, .2),
        ear_size=(.45, 1.6), ear_lean=80, ear_yaw=10, ear_leaf=1),
)
_SHEEP = replace(
    _COW,
    spine=((0, 0, .86), (.22, 0, .87), (.44, 0, .87), (.65, 0, .85),
           (.8, 0, .8), (.94, 0, .93), (1.06, 0, 1.06)),
    trunk=((1.0, .48, .235), (1.01, .42, .27), (1.0, .4, .28), (1.0, .42, .235)),
    neck=((.18, .23), (.14, .165), (.1, .11)),
    shoulder=(.1, .14), forearm=(.042, .054), thigh=(.125, .19), gaskin=(.048, .078),
    cannon=.024, joint_scale=1.28, foot=(.042, .034, .042),
    tail_position=(-.2, 0, .88), tail_length=.3, tail=(.05, .048, .046, .042, .036, .024),
    head=replace(
        _COW.head, radius=.098, pitch=-32, skull=(1.1, .88, .88), length=2.5,
        muzzle=((.66, .72), (.36, .38)), lip=.25, cheek_position=(.35, .32, -.55),
        cheek=(.85, .48, .72),
        jaw_drop=(.72, .56), jaw=((.46, .45), (.27, .2)), eye_position=(.62, .78, .28),
        eye_size=(.2, .14), nose=(.1, .2, .12), nostril=.09, ear_position=(-.35, .76, .3),
        ear_size=(.33, 1.4), ear_lean=75),
)
# fmt: on

ANATOMY = {"dog": _DOG, "cat": _CAT, "horse": _HORSE, "cow": _COW, "sheep": _SHEEP}
