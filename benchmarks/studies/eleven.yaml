# The paper's eleven members at 3 x 256 and 30 epochs, in place of 5 x 512 and 100, and three folds in place of ten.
split: {folds: 3}
slope_ensemble:
  epochs: 30
  batch_sizes: [64, 128, 256]
  members:
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.0}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.1}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.2}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.3}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.4}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.5}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.6}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.7}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.8}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 0.9}
    - {layers: 3, width: 256, learning_rate: 0.001, augmentation: 1.0}
