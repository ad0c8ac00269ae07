# The manual as a site, with a reference made from the docstrings: `mkdocs build --strict`.
site_name: nearfit
use_directory_urls: false # so that the site can be read from a folder

theme:
  name: material
  font: false # the default is fetched from Google
  features: [navigation.sections, content.code.copy]

hooks: [docs/reference/hooks.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            # Estimators inherit their constructors. tests/test_interface.py checks the names.
            docstring_options: { warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_", "^__call__$", "^__getitem__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
            show_symbol_type_toc: true

nav:
  - Home: index.md
  - Guide:
      - neighbours.md
      - neighbours/metrics.md
      - neighbours/conditions.md
      - neighbours/methods.md
      - data/tables.md
      - data/series.md
      - data/text.md
      - fits.md
      - fits/ridge.md
      - fits/errors.md
      - fits/calibration.md
      - fits/groups.md
      - loess.md
      - loess/windows.md
      - loess/many.md
      - recipes/plots.md
      - command.md
      - frames.md
      - recipes/neighbours.md
      - drop-ins/scikit-learn.md
      - drop-ins/scipy.md
      - scaling-out.md
      - saving.md
      - errors.md
      - coming-from.md
      - benchmarks.md
  - Reference:
      - reference/nearfit.md
      - reference/metrics.md
      - reference/sklearn.md
      - reference/scipy.md
      - reference/dask.md
  - Internals:
      - how-it-works.md
      - internals/neighbours.md
      - internals/search-methods.md
      - internals/one-to-one.md
      - internals/sparse.md
      - internals/tables.md
      - internals/strings.md
      - internals/user-metrics.md
      - internals/fits.md
      - internals/loess.md
      - internals/many-smooths.md
      - internals/command.md
      - CONTRIBUTING.md
  - CHANGELOG.md
