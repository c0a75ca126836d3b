size: [256, 192]
animals: [horse]
shape: {cross_species: 0}
camera: {azimuth: [80, 100], elevation: [3, 10]}
occluders: {share: 0}
clip: {gaits: [trot], turning: 0, treadmill: 0, room: [1.1, 1.2]}
