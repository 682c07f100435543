"""From a PyTorch module to the graphs that Ferry's trainer runs. These modules import torch."""
