# Preview with `zensical serve`. tests/system/test_docs.py builds the site in strict mode.
site_name: expel
site_description: Make an LLM agent better from its own experience, without touching weights.

theme:
  font: false # Use the system's fonts, so that the site loads nothing from another host.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: ["scripts/reference.py:BlockingNames"]
            filters: ["!^_", "!^model_config$"]
            heading_level: 3
            members_order: source
            group_by_category: false
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            separate_signature: true
            line_length: 88
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Home: index.md
  - Start here:
      - An agent with one prompt: tutorial.md
      - guides/tools.md
      - guides/coding-agents.md
  - Guides:
      - For everyone:
          - guides/models.md
          - guides/evaluation.md
          - guides/curation.md
          - guides/production.md
      - Your own tasks:
          - guides/tasks.md
          - guides/agents.md
          - guides/evaluators.md
      - A running agent:
          - guides/logs.md
          - guides/proxy.md
          - guides/pages.md
          - guides/privacy.md
      - Games, websites and code:
          - guides/environments.md
          - guides/skills.md
          - guides/programming.md
  - Methods:
      - methods/expel.md
      - methods/verified.md
      - methods/self-correction.md
      - methods/skills.md
      - methods/papers.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/interface.md
      - reference/store.md
      - reference/development.md
  - Results:
      - results/index.md
      - results/papers.md
      - results/error-rates.md
      - results/speed.md
