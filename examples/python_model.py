"""Trains a timm model that Ferry does not have in Ferry's trainer.

usage: python_model.py FOLDER_OF_CLASS_FOLDERS
"""

import sys
from pathlib import Path

import ferry
import timm

root = Path(sys.argv[1])
classes = sum(path.is_dir() for path in root.iterdir())
# With pretrained=True, this fine-tunes instead.
model = timm.create_model("regnety_002", num_classes=classes)

run = ferry.train(
    "resnet18.yaml",
    model,
    data={"root": root, "image_size": 64, "batch_size": 16},
    optimizer={"name": "adamw", "lr": 1e-3},
    train={"epochs": 20},
)
# `model` now has the trained weights.
print(f"{run.folder}: validation accuracy {run.summary['val_accuracy']:.1%}")
