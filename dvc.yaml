# Each stage lists the files and params that decide its result. Its file in artifacts/watched/ stands
# for its code and libraries. train and convert redo only the models that an edit can change.
# data.dvc stands between acquire and prepare. It needs both its deps: with one, DVC takes it for an
# import and copies that file over data/.
stages:
  check:
    desc: Checks params.yaml, and hashes the program, libraries, families and your own examples
    cmd: sh stage.sh check
    always_changed: true # DVC cannot see those. Later stages run only if their hash differs
    params:
      - params.yaml:
    outs:
      - artifacts/watched:
          persist: true # so that what this machine lacks keeps its pulled hash

  acquire:
    desc: Fills data/ with stand-ins, downloads or your own archives
    cmd: sh stage.sh acquire
    deps:
      - artifacts/watched/acquire.json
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
        - artifacts/watched/prepare.json
        - data/${item}
      params:
        - seed
        - scales.${scale}.data.${item}
      outs:
        - artifacts/splits/${item}

  banks:
    desc: The 120 held-out inputs that each task is measured on
    cmd: sh stage.sh banks
    deps:
      - artifacts/watched/banks.json
      - artifacts/splits
    params:
      - seed
      - tasks
      - families
    outs:
      - artifacts/banks

  train:
    desc: Every model whose settings, data or code changed. It never reads the test split
    cmd: sh stage.sh train
    deps:
      - artifacts/watched/train.json
      - artifacts/splits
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
      - artifacts/watched/convert.json
      - artifacts/checkpoints
      - artifacts/splits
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
      - artifacts/watched/profile.json
      - artifacts/acquired.json
      - artifacts/converted
    params:
      - families
    outs:
      - reports/predictors.csv:
          cache: false

  quality:
    desc: Test scores against the criteria
    cmd: sh stage.sh quality
    deps:
      - artifacts/watched/quality.json
      - artifacts/acquired.json
      - artifacts/converted
      - artifacts/splits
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
      - artifacts/watched/validate.json
      - artifacts/banks
      - artifacts/converted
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
      - artifacts/watched/freeze.json
      - artifacts/banks
      - artifacts/converted
      - artifacts/references
      - reports/predictors.csv
      - reports/quality.csv
      - reports/validation.csv
    params: # each campaign keeps the `analysis` and the pairs that were frozen when it began
      - analysis
      - families
      - validity
    outs:
      - artifacts/freeze

  measure:
    foreach: ${measure}
    do:
      desc: A campaign. One that it replaces stays in measurements/local/
      cmd: sh stage.sh measure ${item}
      deps:
        - artifacts/watched/measure.json
        - artifacts/freeze
      params:
        - seed
        - scales.${scale}.rigs.${item}
      outs:
        - artifacts/campaigns/${item}:
            persist: true # so that the run cache never replays a measurement

  estimate:
    desc: Every artifact priced on each of `boards`, or measured where a shared campaign has it
    cmd: sh stage.sh estimate
    deps:
      - artifacts/watched/estimate.json
      - artifacts/freeze
      - measurements/shared
      - reports/quality.csv
    outs:
      - reports/estimates.csv:
          cache: false
      - reports/estimates/layers.csv:
          cache: false
      - reports/estimates/pairs.csv:
          cache: false
      - reports/estimates/scores.csv:
          cache: false
    metrics:
      - reports/estimates/metrics.json:
          cache: false

  published:
    desc: The same questions, answered with the energy that others measured
    cmd: sh stage.sh published
    deps:
      - artifacts/watched/published.json
    outs:
      - reports/published:
          cache: false

  analyze:
    desc: The fits and the report
    cmd: sh stage.sh analyze
    deps:
      - artifacts/watched/analyze.json
      - artifacts/campaigns
      - artifacts/freeze
      - measurements/shared
      - reports/estimates.csv
      - reports/estimates/layers.csv
      - reports/estimates/pairs.csv
      - reports/predictors.csv
      - reports/published/analysis.json
      - reports/quality.csv
      - reports/validation.csv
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
      - artifacts/watched/track.json
      - artifacts/campaigns
      - artifacts/checkpoints
      - artifacts/training_times.json
      - measurements/shared
      - reports/analysis.json
      - reports/estimates.csv
      - reports/predictors.csv
      - reports/published/analysis.json
      - reports/quality.csv
      - reports/report.html
      - reports/simulated
      - reports/validation.csv
    outs:
      - artifacts/tracked.json:
          cache: false
          persist: true

plots:
  - reports/estimates/scores.csv:
      template: panels_of_points
      title: Test score against cost
      x: cost
      y: score
      x_label: µJ or µs, as each panel says
  - reports/plots/outcome_against_macs.csv:
      template: panels_of_points
      title: Outcome against MACs
      x: log10_macs
      y: log10_outcome
      x_label: log10 MACs
      y_label: log10 seconds or joules, as each panel says
  - reports/plots/held_out_error.csv:
      template: panels_of_dots
      title: Median error on families left out of the fit
      x: error_percent
      y: predictor
      x_label: error (%)
  - reports/plots/pair_ratios.csv:
      template: panels_of_dots
      title: Matched pairs
      x: ratio
      y: pair
      x_label: depthwise over standard, per MAC
