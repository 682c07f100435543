"""Writes PyTorch's rate at each of 6 x 10 steps, a line for each schedule."""

import sys

import torch
from torch.optim import lr_scheduler as lr


def after_warm_up(optimizer, schedule):
    warm_up = lr.LinearLR(optimizer, 0.1, total_iters=9)
    return lr.SequentialLR(optimizer, [warm_up, schedule], [10])


SCHEDULES = [
    lambda o: after_warm_up(o, lr.CosineAnnealingLR(o, 50, eta_min=0.01)),
    lambda o: lr.MultiStepLR(o, [25, 40], 0.5),
    lambda o: lr.StepLR(o, 20, 0.1),
    lambda o: after_warm_up(o, lr.PolynomialLR(o, 50, 0.9)),
    lambda o: lr.OneCycleLR(o, 1.0, total_steps=60, cycle_momentum=False),
]

with open(sys.argv[1], "w") as out:
    for make in SCHEDULES:
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
        schedule = make(optimizer)
        for _ in range(60):
            print(optimizer.param_groups[0]["lr"], end=" ", file=out)
            optimizer.step()
            schedule.step()
        print(file=out)
