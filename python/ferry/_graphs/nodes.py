"""The nodes of a graph, as docs/exported-models.md describes them, and a way to run them."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

INTEGER_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "int_add": operator.add,
    "int_sub": operator.sub,
    "int_mul": operator.mul,
    "int_floordiv": operator.floordiv,
    "int_mod": operator.mod,
}
OWN_OPERATORS = {"input", "tensor", "output", "item", "size", *INTEGER_OPERATORS}


@dataclass(eq=False)
class Node:
    op: str
    args: dict[str, Any] = field(default_factory=dict)
    overload: str = ""
    shape: list[int] | None = None
    layer: str = ""
    no_grad: bool = False
    no_autocast: bool = False
    overwritten: bool = False

    def aten(self) -> Any:
        """Returns None for Ferry's own operators, and for those that PyTorch lacks."""
        packet = None if self.op in OWN_OPERATORS else getattr(torch.ops.aten, self.op, None)
        return getattr(packet, self.overload or "default", None)

    def inputs(self) -> Iterator["Node"]:
        for value in self.args.values():
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, Node))


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    return [change(item) for item in value] if isinstance(value, list | tuple) else change(value)


def as_json(nodes: list[Node]) -> list[dict[str, Any]]:
    numbers = {node: number for number, node in enumerate(nodes)}

    def plain(value: Any) -> Any:
        if isinstance(value, Node):
            return {"node": numbers[value]}
        if isinstance(value, float) and value - value != 0:
            return {"float": str(value)}
        is_named = isinstance(
            value, torch.dtype | torch.device | torch.layout | torch.memory_format
        )
        return str(value).removeprefix("torch.") if is_named else value

    return [
        {key: value for key, value in vars(node).items() if value}
        | {"args": {name: mapped(value, plain) for name, value in node.args.items()}}
        for node in nodes
    ]


def run(nodes: list[Node], images: torch.Tensor, tensors: dict[str, torch.Tensor]) -> list[Any]:
    """Does what the trainer's C++ does."""
    results: dict[Node, Any] = {}

    def value_of(value: Any) -> Any:
        return results[value] if isinstance(value, Node) else value

    def result_of(node: Node, args: dict[str, Any]) -> Any:
        if node.op in INTEGER_OPERATORS:
            return INTEGER_OPERATORS[node.op](args["self"], args["other"])
        match node.op:
            case "input":
                return images
            case "tensor":
                return tensors[args["name"]]
            case "output":
                return args["values"]
            case "item":
                return args["self"][args["index"]]
            case "size":
                return args["self"].size(args["dim"])
        parameters = node.aten()._schema.arguments
        named = {p.name: args[p.name] for p in parameters if p.kwarg_only and p.name in args}
        return node.aten()(*(args[p.name] for p in parameters if not p.kwarg_only), **named)

    for node in nodes:
        with torch.no_grad() if node.no_grad else contextlib.nullcontext():
            args = {name: mapped(value, value_of) for name, value in node.args.items()}
            results[node] = result_of(node, args)
    return list(results[nodes[-1]])
