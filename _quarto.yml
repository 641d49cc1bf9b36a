project:
  type: website
  output-dir: _docs
  render: ["**/*.qmd", "**/*.ipynb", "!runs/"]

filters: [offline.lua]

format:
  html:
    toc: true
    code-overflow: wrap
    toc-location: left
    css: site.css
    grid: { body-width: 1000px, margin-width: 0px }
    html-math-method: mathml

website:
  title: wildnb
  search: true
  sidebar:
    style: docked
    contents:
      - index.qmd
      - { section: Guides, contents: guides/* }
      - section: Running a catalogue
        contents: [reference/review.qmd, reference/editing.qmd, reference/analysis.qmd]
      - section: The method
        contents:
          - default_model.ipynb
          - data/splits.ipynb
          - metrics/retrieval.ipynb
          - detection/detector.ipynb
          - detection/background.ipynb
          - detection/orientation.ipynb
          - models/patch.ipynb
          - models/alignment.ipynb
          - models/descriptors.ipynb
          - models/consensus.ipynb
          - models/verification.ipynb
          - models/lightglue.ipynb
          - retrieval/feature_store.ipynb
          - retrieval/cascade.ipynb
          - retrieval/calibration.ipynb
          - training/mining.ipynb
          - training/losses.ipynb
          - training/matcher_task.ipynb
          - models/fma.ipynb
          - models/ods.ipynb
      - api.ipynb
      - { section: Reference, contents: reference/0* }
