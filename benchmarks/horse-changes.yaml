# As horse-test.yaml, but every horse changes its gait in mid-clip.
size: [384, 256]
animals: [horse]
camera: {azimuth: [45, 135], elevation: [0, 20]}
clip: {change: 1, room: [1, 1.3]}
coat: {fringe: 1}
shape: {cross_species: 0}
occluders: {share: 0}
