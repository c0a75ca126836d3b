# The keypoint sets of public datasets, in their published order, as affine combinations of the
# native keypoints.
#
#   blend     Weights that sum to 1 and may be negative. Default: the native keypoint of that name.
#   species   A blend for one species, which overrides `blend`.
#   mirror    The left counterpart, whose blends this keypoint uses with the sides exchanged.
#   synonyms  Other names. Case, punctuation, word order and L/R/F/B/hind/rear need no entry.
#   sigma     The OKS sigma. StanfordExtra and BADJA publish none, so theirs follow Animal-Pose.
#   pck       A keypoint is correct within `threshold` times the box's longer side (`box`) or the
#             root of the mask's area (`mask`). `points` is `labelled` or `visible`.

native:
  pck: {threshold: 0.1, reference: box, points: labelled}
  sigma_by_word: {eye: .025, ear: .035, nose: .035, chin: .035, poll: .035, jaw: .035, head: .035}
  sigma: .089
  synonyms: {left_ear: [L_EarBase], right_ear: [R_EarBase]}

animal-pose:
  pck: {threshold: 0.1, reference: box, points: labelled}
  points:
    left_eye: {sigma: .025}
    right_eye: {sigma: .025, mirror: left_eye}
    left_ear: {sigma: .026, synonyms: [L_EarBase]}
    right_ear: {sigma: .035, mirror: left_ear, synonyms: [R_EarBase]}
    nose: {sigma: .035}
    throat: {sigma: .10}
    tailbase: {sigma: .10}
    withers: {sigma: .10}
    left_front_elbow: {sigma: .107}
    right_front_elbow: {sigma: .107, mirror: left_front_elbow}
    left_back_elbow: {sigma: .107}
    right_back_elbow: {sigma: .107, mirror: left_back_elbow}
    left_front_knee: {sigma: .087}
    right_front_knee: {sigma: .087, mirror: left_front_knee}
    left_back_knee: {sigma: .087}
    right_back_knee: {sigma: .087, mirror: left_back_knee}
    left_front_paw: {sigma: .089}
    right_front_paw: {sigma: .089, mirror: left_front_paw}
    left_back_paw: {sigma: .089}
    right_back_paw: {sigma: .089, mirror: left_back_paw}
  chains:
    - [left_ear, left_eye, nose, right_eye, right_ear]
    - [nose, throat, withers, tailbase]
    - [withers, left_front_elbow, left_front_knee, left_front_paw]
    - [withers, right_front_elbow, right_front_knee, right_front_paw]
    - [tailbase, left_back_elbow, left_back_knee, left_back_paw]
    - [tailbase, right_back_elbow, right_back_knee, right_back_paw]

ap10k:
  pck: {threshold: 0.1, reference: box, points: labelled}
  points:
    left_eye: {sigma: .025}
    right_eye: {sigma: .025, mirror: left_eye}
    nose: {sigma: .026}
    neck: {sigma: .035, blend: {throat: 0.5, neck_base: 0.5}}
    root_of_tail: {sigma: .035, blend: {tailbase: 1}}
    left_shoulder: {sigma: .079, blend: {left_shoulder: 0.4, left_elbow: 0.6}}
    left_elbow:
      sigma: .072
      blend: {left_front_elbow: 0.4, left_front_knee: 0.6}
      species: {horse: {left_front_knee: 1}}
    left_front_paw: {sigma: .062}
    right_shoulder: {sigma: .079, mirror: left_shoulder}
    right_elbow: {sigma: .072, mirror: left_elbow}
    right_front_paw: {sigma: .062, mirror: left_front_paw}
    left_hip: {sigma: .107, blend: {left_hip: 0.4, left_stifle: 0.6}}
    left_knee: {sigma: .087, blend: {left_back_knee: 1}}
    left_back_paw: {sigma: .089}
    right_hip: {sigma: .107, mirror: left_hip}
    right_knee: {sigma: .087, mirror: left_knee}
    right_back_paw: {sigma: .089, mirror: left_back_paw}
  chains:
    - [nose, left_eye, right_eye, nose, neck, root_of_tail]
    - [neck, left_shoulder, left_elbow, left_front_paw]
    - [neck, right_shoulder, right_elbow, right_front_paw]
    - [root_of_tail, left_hip, left_knee, left_back_paw]
    - [root_of_tail, right_hip, right_knee, right_back_paw]

stanford-extra:
  pck: {threshold: 0.15, reference: mask, points: visible}
  points:
    left_front_paw: {sigma: .089}
    left_front_middle: {sigma: .087, blend: {left_front_knee: 1}}
    left_front_top: {sigma: .107, blend: {left_elbow: 1}}
    left_rear_paw: {sigma: .089, blend: {left_back_paw: 1}}
    left_rear_middle: {sigma: .087, blend: {left_back_knee: 1}}
    left_rear_top: {sigma: .107, blend: {left_stifle: 0.75, left_hip: 0.25}}
    right_front_paw: {sigma: .089, mirror: left_front_paw}
    right_front_middle: {sigma: .087, mirror: left_front_middle}
    right_front_top: {sigma: .107, mirror: left_front_top}
    right_rear_paw: {sigma: .089, mirror: left_rear_paw}
    right_rear_middle: {sigma: .087, mirror: left_rear_middle}
    right_rear_top: {sigma: .107, mirror: left_rear_top}
    tail_start: {sigma: .10, blend: {tailbase: 1}}
    tail_end: {sigma: .10, blend: {tail_tip: 1}}
    left_ear_base: {sigma: .035, blend: {left_ear: 1}}
    right_ear_base: {sigma: .035, mirror: left_ear_base}
    nose: {sigma: .035}
    chin: {sigma: .035}
    left_ear_tip: {sigma: .035}
    right_ear_tip: {sigma: .035, mirror: left_ear_tip}
    left_eye: {sigma: .025}
    right_eye: {sigma: .025, mirror: left_eye}
    withers: {sigma: .10}
    throat: {sigma: .10}
  chains:
    - [left_ear_tip, left_ear_base, left_eye, nose, right_eye, right_ear_base, right_ear_tip]
    - [nose, chin, throat, withers, tail_start, tail_end]
    - [withers, left_front_top, left_front_middle, left_front_paw]
    - [withers, right_front_top, right_front_middle, right_front_paw]
    - [tail_start, left_rear_top, left_rear_middle, left_rear_paw]
    - [tail_start, right_rear_top, right_rear_middle, right_rear_paw]

badja:
  pck: {threshold: 0.2, reference: mask, points: visible}
  points:
    upper_right_1: {sigma: .107, mirror: upper_left_1}
    upper_right_2: {sigma: .087, mirror: upper_left_2}
    upper_right_3: {sigma: .089, mirror: upper_left_3}
    upper_left_1: {sigma: .107, blend: {left_front_elbow: 1}}
    upper_left_2: {sigma: .087, blend: {left_front_knee: 1}}
    upper_left_3: {sigma: .089, blend: {left_front_paw: 0.5, left_front_fetlock: 0.5}}
    neck_lower: {sigma: .10, blend: {withers: 0.6, neck_middle: 0.4}}
    lower_right_1: {sigma: .107, mirror: lower_left_1}
    lower_right_2: {sigma: .087, mirror: lower_left_2}
    lower_right_3: {sigma: .089, mirror: lower_left_3}
    lower_left_1: {sigma: .107, blend: {left_back_elbow: 1}}
    lower_left_2: {sigma: .087, blend: {left_back_knee: 1}}
    lower_left_3: {sigma: .089, blend: {left_back_paw: 0.5, left_hind_fetlock: 0.5}}
    tail_0: {sigma: .10, blend: {tailbase: 1}}
    tail_3: {sigma: .10, blend: {tail_3: 0.7, tail_4: 0.3}}
    tail_6: {sigma: .10, blend: {tail_tip: 0.7, tail_5: 0.3}}
    jaw: {sigma: .035, blend: {jaw: 0.7, chin: 0.3}}
    nose: {sigma: .035}
    right_ear: {sigma: .035, mirror: left_ear}
    left_ear: {sigma: .035, blend: {left_ear_tip: 1}}
  chains:
    - [nose, jaw, neck_lower, tail_0, tail_3, tail_6]
    - [left_ear, jaw, right_ear]
    - [neck_lower, upper_left_1, upper_left_2, upper_left_3]
    - [neck_lower, upper_right_1, upper_right_2, upper_right_3]
    - [tail_0, lower_left_1, lower_left_2, lower_left_3]
    - [tail_0, lower_right_1, lower_right_2, lower_right_3]
