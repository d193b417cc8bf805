site_name: Sapwood
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  *.pyc
  __pycache__/

# docs/hooks.py adds the README as the home page, the API reference, and any page that is not listed here.
nav:
  - Start: [index.md, tutorial.md, migrating.md, converting.md]
  - Data: [tables.md, text.md, files.md, values.md, scale.md]
  - Models: [auto.md, boosting.md, additive.md, losses.md, ranking-and-survival.md, forecasting.md, trees.md, neural.md]
  - Using a model: [validation.md, judging.md, intervals.md, decisions.md, explaining.md, serving.md, exporting.md, mlflow.md, drift.md]
  - Reference: [api.md, commands.md, format.md, architecture.md]

validation:
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would load from the network
  navigation_depth: 2

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!_$"]
            heading_level: 1
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
