# The rendered clips whose tracking errors the packaged horse model learnt; see docs/model-card.md.
size: [384, 256]
animals: [horse]
clip_frames: 32
camera: {elevation: [-3, 30]}
clip: {gaits: [stand, walk, pace, trot, canter, gallop, jump], room: [1, 1.6]}
coat: {fringe: 1}
shape: {cross_species: 0}
occluders: {share: 0.3}
