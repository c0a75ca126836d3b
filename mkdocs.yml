site_name: PetTrack
site_dir: build/manual
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
hooks: [tools/mkdocs_hooks.py]
markdown_extensions:
  - attr_list
  - mkdocs-click
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            docstring_options:
              # `**options` are documented one by one, and typed through a TypedDict.
              warn_missing_types: false
              warn_unknown_params: false
nav:
  - Home: index.md
  - Installation: installation.md
  - Tutorials:
      - tutorials/generate.md
      - tutorials/train.md
      - tutorials/track.md
  - Guides:
      - guides/generate.md
      - guides/blender-add-on.md
      - guides/rigs.md
      - guides/assets.md
      - guides/export.md
      - guides/training.md
      - guides/adaptation.md
      - guides/evaluation.md
      - guides/predict.md
      - guides/track.md
      - guides/batches.md
      - guides/live.md
      - guides/gait.md
      - guides/horses.md
      - guides/horse-training.md
      - guides/props.md
  - Reference:
      - reference/cli.md
      - reference/generate.md
      - reference/api.md
      - reference/config.md
      - reference/training-settings.md
      - reference/skeleton.md
      - reference/glossary.md
  - Formats:
      - formats/dataset.md
      - formats/model.md
      - formats/predictions.md
      - formats/track.md
      - formats/gait.md
      - formats/labels.md
      - formats/media.md
  - Methods:
      - methods/generator.md
      - methods/pose-networks.md
      - methods/tracking.md
      - methods/gait.md
      - methods/horses.md
      - methods/papers.md
  - Results:
      - results/model-card.md
      - results/images.md
      - results/tracking.md
      - results/gait.md
      - results/horses.md
      - results/realism.md
      - results/speed.md
      - results/open-images.md
  - Development:
      - development/architecture.md
      - development/testing.md
