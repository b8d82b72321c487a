# Every choice of the study. The manual's study.md explains each key.
format_version: 1
scale: demo # which of `scales` applies
seed: 2026
workers: 2 # processes that train, convert and validate; it changes no result
threads: 1 # TensorFlow's, in each process; it changes the weights' last bits

tasks: [cifar10, speech_commands, vww, toycar]

families:
  std_conv:
    task: cifar10
    file: src/opjoule/models/families/std_conv.py
    widths: [16, 20, 24, 28, 32, 36, 40]
  dw_conv:
    task: cifar10
    file: src/opjoule/models/families/dw_conv.py
    widths: [32, 40, 48, 56, 64, 72, 80]
  kws_std_conv:
    task: speech_commands
    file: src/opjoule/models/families/std_conv.py
    widths: [20, 24, 28, 32]
  kws_dw_conv:
    task: speech_commands
    file: src/opjoule/models/families/dw_conv.py
    widths: [40, 48, 56, 64]
  highres_conv:
    task: cifar10
    file: src/opjoule/models/families/highres_conv.py
    widths: [12, 16, 20, 24]
  lowres_conv:
    task: cifar10
    file: src/opjoule/models/families/lowres_conv.py
    widths: [48, 64, 80, 96]
  residual:
    task: cifar10
    file: src/opjoule/models/families/residual.py
    widths: [16, 20, 24, 32]
  dense_head:
    task: cifar10
    file: src/opjoule/models/families/dense_head.py
    widths: [24, 28, 32, 40]
  kws_dense_bottleneck:
    task: speech_commands
    file: src/opjoule/models/families/dense_bottleneck.py
    widths: [256]
    role: control
  resnet8:
    task: cifar10
    file: src/opjoule/models/families/resnet8.py
    widths: [16]
    role: anchor
  ds_cnn:
    task: speech_commands
    file: src/opjoule/models/families/ds_cnn.py
    widths: [64]
    role: anchor
  mobilenet_v2_vww:
    task: vww
    file: src/opjoule/models/families/mobilenet_v2.py
    widths: [35]
    role: anchor
  autoencoder:
    task: toycar
    file: src/opjoule/models/families/autoencoder.py
    widths: [128]
    role: anchor

convert:
  calibration_examples: 300
  per_channel_dense: true # false for a TFLite Micro that is too old for it
  extra_precisions: [] # beside FP32 and INT8: any of fp16, hybrid and int16

# A model that misses its quality criteria blocks the freeze, unless it or its family is here
# with a reason, as in `mobilenet_v2_vww: too few images to train on`.
waivers: {}

# The rigs that `dvc repro` measures. Boards are measured with `opjoule measure`.
measure: [host, host-tflm]

# The `host` rig also times small generated graphs, from which the cost model learns each layer's
# price. They take most of a small study's trials. With false, it learns from your models alone.
calibration_graphs: true

# The boards on which every model's cost is estimated, unmeasured. `opjoule boards` lists them.
boards: [esp32s3, stm32l4r5-tflm, pi4]

# Each campaign keeps these two as they were frozen when it began. A later edit to `analysis`
# analyses the same trials again, and the report says that it departs from the freeze.
validity: # rigs.md lists every threshold
  max_temperature_c: 80
  frequency_tolerance: 0.01
  clock_tolerance: 0.01
analysis:
  # Each compares its second with its first: two families, two models, or two files' names.
  pairs: [[std_conv, dw_conv]]
  pair_mac_difference: 0.10 # of two families, the models whose MACs are this close are paired
  screen_mac_difference: 0.50
  margin: 0.10
  confidence: 0.95

scales:
  demo: # minutes on 2 cores, with nothing to download
    data: # a source is standin, official, or the path of an archive or a folder
      cifar10: {source: standin, standin_examples: 600}
      speech_commands: {source: standin}
      vww: {source: standin}
      toycar: {source: standin}
    train:
      cifar10: {epochs: 2, batch_size: 16, learning_rate: 0.003}
      speech_commands: {epochs: 3, batch_size: 16, learning_rate: 0.003}
      vww: {epochs: 5, batch_size: 16, learning_rate: 0.003}
      toycar: {epochs: 5, batch_size: 64, learning_rate: 0.003}
    quality:
      # Halfway between chance and perfect.
      floors: {cifar10: 0.55, speech_commands: 0.542, vww: 0.75, toycar: 0.75}
      max_int8_loss: 0.05
    rigs: # changes to the presets, and rigs of your own
      host: {repetitions: 5, window_s: 0.02}
      host-tflm: {repetitions: 5, window_s: 0.02}

  full: # the paper's data; study.md gives the disk and time that it needs
    data:
      cifar10: {source: official}
      speech_commands: {source: official}
      vww: {source: official}
      toycar: {source: official}
    train:
      cifar10: {epochs: 30, batch_size: 64, learning_rate: 0.003}
      speech_commands: {epochs: 25, batch_size: 64, learning_rate: 0.003}
      vww: {epochs: 40, batch_size: 64, learning_rate: 0.003}
      toycar: {epochs: 30, batch_size: 512, learning_rate: 0.001}
    quality:
      floors: {cifar10: 0.65, speech_commands: 0.75, vww: 0.70, toycar: 0.70}
      max_int8_loss: 0.02
    rigs:
      host: {repetitions: 5, window_s: 0.2}
      host-tflm: {repetitions: 5, window_s: 0.2}
