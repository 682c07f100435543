"""Checks that the graphs train and evaluate as the module does."""

import copy
import pickle
import random
import sys
from collections.abc import Callable

import torch

from ferry._errors import InputError
from ferry._graphs.capture import Flattened, Store
from ferry._graphs.nodes import Node, run

Tensors = dict[str, torch.Tensor]
Forward = Callable[[torch.Tensor], list[torch.Tensor]]
TOLERANCE = 1e-3
# Some models drop a layer or change a size only at some steps.
STEPS = 2


def python_randomness() -> bytes:
    numpy = sys.modules.get("numpy")
    return pickle.dumps((random.getstate(), numpy and numpy.random.get_state()))


def disturbed(model: Flattened) -> Flattened:
    """A layer that starts at zero would hide whatever is wrong before it."""
    model = copy.deepcopy(model)
    torch.default_generator.manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.is_floating_point() and weight.numel() > 0 and weight.abs().max() < 1e-3:
                weight.normal_(0, 0.1)
    return model


def observe(forward: Forward, state: Tensors, example: torch.Tensor, trains: bool) -> Tensors:
    """Returns the outputs, and the gradients and buffers of training, for batches of two sizes."""
    seen: Tensors = {}
    for step in range(STEPS):
        torch.default_generator.manual_seed(step)
        images = example[: 2 + step if trains else 1 + 2 * step].clone()
        with torch.set_grad_enabled(trains):
            outputs = forward(images)
        seen |= {f"output {at} at step {step + 1}": out.detach() for at, out in enumerate(outputs)}
        terms = [(out * torch.randn(out.shape)).sum() for out in outputs if out.requires_grad]
        if terms:
            torch.stack(terms).sum().backward()
    for name, tensor in state.items():
        if tensor.requires_grad:
            gradient = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
            seen[f"the gradient of `{name}`"] = gradient
        seen[f"`{name}`"] = tensor.detach()
    return seen


def first_difference(expected: Tensors, found: Tensors) -> str | None:
    gradients = [value.norm() for name, value in expected.items() if "gradient" in name]
    # A bias before a BatchNorm has a gradient of zero, apart from rounding.
    noise = 1e-6 * float(torch.stack(gradients).norm()) if gradients else 0
    for name, value in expected.items():
        if name not in found or found[name].shape != value.shape:
            return name
        if torch.equal(found[name], value):
            continue
        wanted, other = (one.double().nan_to_num(0, 1e30, -1e30) for one in (value, found[name]))
        if (other - wanted).norm() > TOLERANCE * wanted.norm() + noise * ("gradient" in name):
            return name
    return None


def state_of(model: Flattened, store: Store) -> Tensors:
    named = dict(model.model.named_parameters()) | dict(model.model.named_buffers())
    return {name: named[name] for name, role in store.roles.items() if role != "constant"}


def observe_module(model: Flattened, store: Store, example: torch.Tensor, trains: bool) -> Tensors:
    model = disturbed(model)
    seen = observe(model, state_of(model, store), example, trains)
    # A module may replace a buffer instead of writing to it.
    return seen | {f"`{name}`": tensor.detach() for name, tensor in state_of(model, store).items()}


def prove(model: Flattened, nodes: list[Node], store: Store, example: torch.Tensor) -> None:
    """Raises an InputError unless `nodes` do what the module does in its present mode."""
    trains = model.training
    mode = "training" if trains else "evaluation"
    before = python_randomness()
    expected = observe_module(model, store, example, trains)
    uses_python = python_randomness() != before
    if uses_python or first_difference(expected, observe_module(model, store, example, trains)):
        raise InputError(
            f"in {mode}, the model makes random choices outside PyTorch, which a graph would fix",
            "draw them with torch.rand or dropout, and not with `random` or NumPy",
        )
    state = state_of(disturbed(model), store)
    tensors = store.tensors | state
    try:
        found = observe(lambda images: run(nodes, images, tensors), state, example, trains)
    except RuntimeError as error:
        raise InputError(
            f"the exported {mode} graph fails: {str(error).splitlines()[0]}",
            "the model may depend on the batch size, or on a custom torch.autograd.Function",
        ) from error
    if difference := first_difference(expected, found):
        raise InputError(
            f"the exported graph would not be the same model: in {mode}, {difference} differs",
            "a graph keeps no custom torch.autograd.Function, no backward hook and no state in "
            "Python's own variables; write those with ordinary operators and buffers",
        )
