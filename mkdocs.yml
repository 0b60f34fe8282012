site_name: tinygrad_nn
theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so the site needs no network
  navigation_depth: 3
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - tables
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            show_labels: false
            merge_init_into_class: true
            extensions: [docs/fence_examples.py]
            members_order: source
            filters: ["!^_"]
nav:
  - Home: index.md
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
