# The manual. Install the docs extra, then run `mkdocs serve` or `mkdocs build`.
site_name: gpucvi
site_description: Which clustering of your data to trust
site_dir: build/site
use_directory_urls: false  # so that the built pages also open from a folder
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # load nothing from the network
  features: [navigation.sections, navigation.footer]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Attributes and results are often described without a type or a name.
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/customers.md
      - tutorials/embeddings.md
      - tutorials/cells.md
  - Finding clusters:
      - select.md
      - data.md
      - report.md
      - saved-results.md
      - stability.md
  - Judging and making your own:
      - indices.md
      - cvibi.md
      - clusterers.md
      - consensus.md
      - plots.md
      - images.md
  - The command line:
      - command-line.md
      - files.md
  - Large jobs:
      - approximate.md
      - gpu.md
      - distributed.md
      - containers.md
  - Background:
      - how-select-decides.md
      - figures.md
      - papers.md
      - glossary.md
      - architecture.md
  - Reference:
      - reference/index.md
      - reference/selection.md
      - reference/indices.md
      - reference/clusterers.md
      - reference/consensus.md
      - reference/plots.md
