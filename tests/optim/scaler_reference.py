"""Writes what torch.amp.GradScaler and an optimizer make of gradients with overflows in them."""

import sys

import torch
from safetensors.torch import save_file

OVERFLOWS = {0: "inf", 4: "nan", 5: "-inf", 13: "inf"}

torch.manual_seed(0)
out = {"start": torch.randn(37), "slopes": torch.randn(20, 37)}
for step, value in OVERFLOWS.items():
    out["slopes"][step, step] = float(value)

OPTIMIZERS = {
    "sgd": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.01),
    "adamw": lambda p: torch.optim.AdamW(p, 0.1, weight_decay=0.01),
}
for name, make in OPTIMIZERS.items():
    for clip in (0, 2):
        weight = out["start"].clone().requires_grad_()
        optimizer = make([weight])
        scaler = torch.amp.GradScaler("cpu", growth_interval=3)
        weights, scales = [], []
        for slope in out["slopes"]:
            optimizer.zero_grad()
            scaler.scale((weight * slope).sum()).backward()
            if clip:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_([weight], clip)
            scaler.step(optimizer)
            scaler.update()
            weights.append(weight.detach().clone())
            scales.append(scaler.get_scale())
        out[f"{name}{clip}/weights"] = torch.stack(weights)
        out[f"{name}{clip}/scales"] = torch.tensor(scales)
save_file(out, sys.argv[1])
