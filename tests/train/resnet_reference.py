"""Writes ten float64 steps of torchvision's ResNet-18: the start, the batches and the results."""

import sys

import torch
import torchvision
from safetensors.torch import save_file

name, file = sys.argv[1:]
torch.manual_seed(0)
model = torchvision.models.resnet18(num_classes=10).double()
out = {f"start/{key}": value.clone() for key, value in model.state_dict().items()}
out["inputs"] = torch.randn(10, 4, 3, 40, 40, dtype=torch.float64)
out["targets"] = torch.randint(10, (10, 4))
if name == "sgd":
    optimizer = torch.optim.SGD(model.parameters(), 2e-3, 0.9, weight_decay=5e-4, nesterov=True)
else:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
losses = []
for inputs, targets in zip(out["inputs"], out["targets"], strict=True):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(inputs), targets, label_smoothing=0.1)
    loss.backward()
    optimizer.step()
    schedule.step()
    losses.append(loss.detach())
out["losses"] = torch.stack(losses)
save_file(out | {f"end/{key}": value for key, value in model.state_dict().items()}, file)
