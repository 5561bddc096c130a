site_name: formulastan
site_description: Bayesian regression from R-style formulas, through readable Stan.
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

hooks: [docs/pipes.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true

nav:
  - A first analysis: index.md
  - Coming from brms or Bambi: brms-and-bambi.md
  - Models:
      - formulas.md
      - families.md
      - curves.md
      - responses.md
      - priors.md
  - Fits:
      - after-the-fit.md
      - prediction.md
      - effects.md
      - comparing.md
      - plots.md
      - stan.md
      - derivations.md
  - Running:
      - engines.md
      - command-line.md
      - limits.md
  - Evidence:
      - calibration.md
      - benchmarks.md
      - timings.md
  - api.md
