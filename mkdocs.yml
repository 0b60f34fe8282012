site_name: tinygrad_nn
theme:
  name: readthedocs
  highlightjs: true
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - tables
  - toc:
      permalink: true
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
            show_bases: false
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
nav:
  - index.md
  - Learning:
      - tutorial.md
      - lessons.md
      - how-it-works.md
      - coming-from.md
  - Using:
      - autodiff.md
      - drawing.md
      - gallery.md
      - networks.md
      - layers.md
      - multitask.md
      - saving.md
      - compiler.md
      - mpi.md
  - Reference:
      - functions.md
      - benchmarks.md
      - limits.md
      - api.md
