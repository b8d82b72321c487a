# Each stage lists the params that decide its result, and the code that it imports, which a test
# holds to the import graph. train and convert redo only the models that an edit can change.
# data.dvc stands between acquire and prepare. It needs both its deps: with one, DVC takes it for an
# import and copies that file over data/.
stages:
  check:
    desc: Catches a wrong key or value anywhere in params.yaml
    cmd: sh stage.sh check
    params:
      - params.yaml:

  acquire:
    desc: Fills data/ with stand-ins, downloads or your own archives
    cmd: sh stage.sh acquire
    deps:
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/study/data.py
      - src/opjoule/study/layout.py
    params:
      - seed
      - tasks
      - scales.${scale}.data
    outs:
      - artifacts/acquired.json:
          persist: true # so that the run cache never stands in for filling data/

  prepare:
    foreach: ${tasks}
    do:
      desc: Features, seeded splits with their indices, and normalisation
      cmd: sh stage.sh prepare ${item}
      deps:
        - data/${item}
        - src/opjoule/common
        - src/opjoule/datasets
        - src/opjoule/study/data.py
        - src/opjoule/study/layout.py
      params:
        - seed
        - scales.${scale}.data.${item}
      outs:
        - artifacts/splits/${item}

  banks:
    desc: The 120 held-out inputs that each task is measured on
    cmd: sh stage.sh banks
    deps:
      - artifacts/splits
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/study/data.py
      - src/opjoule/study/layout.py
    params:
      - seed
      - tasks
      - families
    outs:
      - artifacts/banks

  watch:
    foreach: ${families}
    do:
      desc: The hash of a family's file, so that the stages below notice an edit
      cmd: sh stage.sh watch ${key}
      deps:
        - ${item.file}
      outs:
        - artifacts/watched/${key}.json

  train:
    desc: Every model whose settings, data or code changed. It never reads the test split
    cmd: sh stage.sh train
    deps:
      - artifacts/splits
      - artifacts/watched
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/models
      - src/opjoule/study
      - src/opjoule/records
    params:
      - seed
      - threads
      - families
      - scales.${scale}.train
    outs:
      - artifacts/checkpoints:
          persist: true # so that unchanged models are kept, also in a clone that pulled them
      - artifacts/training_times.json:
          persist: true

  convert:
    desc: Each model's artifacts, with their test scores and the checkpoint's
    cmd: sh stage.sh convert
    deps:
      - artifacts/checkpoints
      - artifacts/splits
      - artifacts/watched
      - src/opjoule/bench
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/graph
      - src/opjoule/models
      - src/opjoule/study
      - src/opjoule/records
    params:
      - seed
      - threads
      - families
      - convert
    outs:
      - artifacts/converted:
          persist: true

  profile:
    desc: Static predictors, from the deployed graphs
    cmd: sh stage.sh profile
    deps:
      - artifacts/acquired.json
      - artifacts/converted
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/graph
      - src/opjoule/models/settings.py
      - src/opjoule/study
      - src/opjoule/records
    params:
      - families
    outs:
      - reports/predictors.csv:
          cache: false

  quality:
    desc: Test scores against the criteria
    cmd: sh stage.sh quality
    deps:
      - artifacts/acquired.json
      - artifacts/converted
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/models/settings.py
      - src/opjoule/study
      - src/opjoule/records
    params:
      - families
      - waivers
      - scales.${scale}.quality
    outs:
      - reports/quality.csv:
          cache: false

  validate:
    desc: Every artifact over its whole bank
    cmd: sh stage.sh validate
    deps:
      - artifacts/banks
      - artifacts/converted
      - src/opjoule/bench
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/graph
      - src/opjoule/models/settings.py
      - src/opjoule/study
      - src/opjoule/records
    params:
      - families
    outs:
      - artifacts/references
      - reports/validation.csv:
          cache: false

  freeze:
    desc: All that a rig needs, fixed by hash. A board pulls this alone
    cmd: sh stage.sh freeze
    deps:
      - artifacts/banks
      - artifacts/converted
      - artifacts/references
      - reports/predictors.csv
      - reports/quality.csv
      - reports/validation.csv
      - src/opjoule/analysis/pairs.py
      - src/opjoule/analysis/settings.py
      - src/opjoule/bench
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/graph
      - src/opjoule/models/settings.py
      - src/opjoule/study
      - src/opjoule/records
    params: # not `analysis`: it is frozen as it stands, and a later edit is a departure
      - families
      - validity
    outs:
      - artifacts/freeze

  measure:
    foreach: ${measure}
    do:
      desc: A campaign. No code is listed, so that an edit never replaces a measurement
      cmd: sh stage.sh measure ${item}
      deps:
        - artifacts/freeze
      params:
        - seed
        - scales.${scale}.rigs.${item}
      outs:
        - artifacts/campaigns/${item}:
            persist: true # so that the run cache never replays a measurement

  published:
    desc: The same questions, answered with the energy that others measured
    cmd: sh stage.sh published
    deps:
      - src/opjoule/analysis
      - src/opjoule/common
      - src/opjoule/graph
      - src/opjoule/study/layout.py
      - src/opjoule/study/published.py
      - src/opjoule/costs
      - src/opjoule/published
      - src/opjoule/records
      - src/opjoule/report
    outs:
      - reports/published:
          cache: false

  analyze:
    desc: The fits and the report
    cmd: sh stage.sh analyze
    deps:
      - artifacts/campaigns
      - artifacts/freeze
      - measurements/shared
      - reports/predictors.csv
      - reports/published/analysis.json
      - reports/published/figures
      - reports/quality.csv
      - reports/validation.csv
      - src/opjoule/analysis
      - src/opjoule/common
      - src/opjoule/graph
      - src/opjoule/study
      - src/opjoule/costs
      - src/opjoule/records
      - src/opjoule/report
    params:
      - analysis
      - measure
    outs:
      - reports/analysis.json:
          cache: false
      - reports/figures:
          cache: false
      - reports/metrics.json:
          cache: false
      - reports/plots:
          cache: false
      - reports/report.html:
          cache: false
      - reports/tables:
          cache: false
      - reports/simulated
    metrics:
      - reports/headlines:
          cache: false

  track:
    desc: Brings MLflow up to date
    cmd: sh stage.sh track
    deps:
      - artifacts/campaigns
      - artifacts/checkpoints
      - artifacts/training_times.json
      - measurements/shared
      - reports/analysis.json
      - reports/predictors.csv
      - reports/published/analysis.json
      - reports/quality.csv
      - reports/report.html
      - reports/simulated
      - reports/validation.csv
      - src/opjoule/analysis
      - src/opjoule/bench
      - src/opjoule/common
      - src/opjoule/datasets
      - src/opjoule/graph
      - src/opjoule/models
      - src/opjoule/study
      - src/opjoule/records
    outs:
      - artifacts/tracked.json:
          cache: false
          persist: true

plots:
  - reports/plots/outcome_against_macs.csv:
      template: src/opjoule/study/plots/scatter.json
      title: Outcome against MACs
      x: log10_macs
      y: log10_outcome
      x_label: log10 MACs
      y_label: log10 seconds or joules, as each panel says
  - reports/plots/held_out_error.csv:
      template: src/opjoule/study/plots/dots.json
      title: Median error on families left out of the fit
      x: error_percent
      y: predictor
      x_label: error (%)
  - reports/plots/pair_ratios.csv:
      template: src/opjoule/study/plots/dots.json
      title: Matched pairs
      x: ratio
      y: pair
      x_label: depthwise over standard, per MAC
