"""Training with augmentation: data sets, backbones, one loop, and its methods."""
