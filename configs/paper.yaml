# The data of "Augmenting Cats and Dogs" (section 4.1), as far as the generator can express it.
# The paper gives no ranges or frequencies, so those are choices. See docs/methods/papers.md.
size: 368
animals: [dog, cat]
# 4.1.1: a broad range of blendshapes, including blends between species.
shape: {variation: 1.0, cross_species: 0.3}
# 4.1.2: every pose comes from one Gaussian over the principal components.
pose: {mixed: 1}
# 4.1.3: every coat is a Perlin blend of two textures.
coat: {blend: 1, fur: 0, harness: 0}
# 4.1.4: one lens on a sphere, with an offset and a small rotation; point and spot lights.
camera: {distance: [1.3, 1.3], focal: [50, 50], aim_offset: 0.1, facing: 0, close_up: 0, far: 0}
lights: {spot: 0.5, flash: 0}
# 4.1.4: floating meshes are the only other objects.
occluders: {share: 0.5, rider: 0}
surroundings: {people: 0, tack: 0, footing: 0, hurdles: 0}
