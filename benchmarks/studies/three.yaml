# Three members at 3 x 256 and 30 epochs, since `antennas` trains them again for each count.
slope_ensemble:
  epochs: 30
  batch_sizes: [32, 64, 128]
  members:
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.0}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.5}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 1.0}
