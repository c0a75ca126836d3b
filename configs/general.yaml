# All pose kinds from all directions. Weight in the training mix: 21 of 40.
size: 320
animals: [dog, dog, dog, cat, cat, cat, horse, horse, horse, cow, sheep]
shape: {cross_species: 0.05}
coat: {fringe: 1, fur: 1, blend: 0.08, harness: 0.1}
pose: {spread: 0.4, mixed: 0.03}
camera: {close_up: 0.16, facing: 0.5, focal: [28, 120]}
occluders: {share: 0.06, rider: 0.45}
surroundings: {people: 0.25}
