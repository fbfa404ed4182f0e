site_name: streamml
site_description: Online metric learning and kNN for River
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: false
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - feedback.md
  - regret.md
  - items.md
  - matching.md
  - search.md
  - choosing.md
  - knn.md
  - time.md
  - text.md
  - novelty.md
  - pipelines.md
  - batch.md
  - inputs.md
  - checkpoints.md
  - serving.md
  - dask.md
  - algorithms.md
  - benchmarks.md
  - speed.md
  - papers.md
  - data.md
  - architecture.md
  - api.md
