# Every setting of the pipeline; docs/pipeline.md explains each. Units are metres, hertz and seconds.

# A model is trained and registered for each survey. For your own: `dvc add data/raw/lab`, and add
#   lab: {data: data/raw/lab}
# A survey may override any of the settings below, such as `split: {kind: time}`.
surveys:
  table:
    data: data/simulated/table
    recipe: auto
    split: {kind: random}   # the first paper's protocol; by default a track is split into stretches
  rooms:
    data: data/simulated/rooms
    recipe: auto

# Each is written to data/simulated/NAME.
simulations:
  table: {preset: table, seed: 0}
  rooms: {preset: rooms, seed: 0}

# What the files do not say themselves, such as `position_unit: cm`. `csiloc inspect --help` lists all.
read: {}

seed: 0

split:
  kind: auto        # auto, holdout, random, group, position, time, region, kfold, file or none
  test: 0.1         # only ever scored
  promotion: 0.05   # decides whether a new model replaces the champion
  seed: 0

auto:
  effort: medium    # low, medium or high
  candidates: []    # your own scikit-learn classes: {path: package.module.Class, params: {}}

slopes:
  degree: null      # a degree, or [lowest, highest]; null suits it to the subcarriers
  sections: null
  points: 66
  differences: true

slope_ensemble:
  epochs: 100
  batch_sizes: [128, 256, 512, 1024, 2048]
  label_noise: 0.0033333333333333335
  mixing: best      # best, mean, weighted, power, median, median-weighted or random
  power: 4.0
  members:
    - {layers: 5, width: 512, learning_rate: 0.0005}
    - {layers: 6, width: 384, learning_rate: 0.001, augmentation: 0.1, fold: 1}
    - {layers: 7, width: 320, learning_rate: 0.001, augmentation: 0.2}
    - {layers: 6, width: 320, learning_rate: 0.0015, augmentation: 0.3, fold: 2}
    - {layers: 7, width: 384, learning_rate: 0.001, augmentation: 0.4}
    - {layers: 8, width: 320, learning_rate: 0.001, augmentation: 0.5, fold: 3}
    - {layers: 6, width: 384, learning_rate: 0.001, augmentation: 0.6}
    - {layers: 7, width: 320, learning_rate: 0.0015, augmentation: 0.7, fold: 4}
    - {layers: 8, width: 320, learning_rate: 0.001, augmentation: 0.8}
    - {layers: 7, width: 320, learning_rate: 0.001, augmentation: 0.9}
    - {layers: 7, width: 384, learning_rate: 0.001, augmentation: 1.0}

knn:
  neighbours: [1, 2, 3, 5, 8]

cascade:
  neighbours: [1, 3, 5, 10, 15, 20, 30, 40, 60]
  scalars: false

# The survey that each study in studies/dvc.yaml runs on.
studies:
  stability: rooms
  slopes: table
  augmentation: table
  mixing: table
  antennas: table
  environments: rooms
  features: rooms
  neighbours: rooms

# Where the work is done. A change here retrains nothing.
compute:
  cluster: null     # a Dask scheduler, such as tcp://10.0.0.5:8786
  work: null        # a folder that all its workers see
  device: auto      # where networks are trained: auto, cpu, cuda or cuda:N
  cache_gb: 4
