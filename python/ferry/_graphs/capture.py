"""Runs torch.export on a module, and turns its result into nodes."""

import operator
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ferry._errors import InputError
from ferry._graphs.nodes import INTEGER_OPERATORS, Node, mapped

INTEGER_NAMES = {function: name for name, function in INTEGER_OPERATORS.items()}


class Flattened(torch.nn.Module):
    """Returns the tensors of any result in a list. A dict keeps its order."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [leaf for leaf in tree_leaves(self.model(images)) if isinstance(leaf, torch.Tensor)]


@dataclass
class Store:
    """The tensors of both graphs, each once, with its role."""

    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    # Tied weights have several names, and are stored under the first.
    first_names: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(model: torch.nn.Module) -> "Store":
        store, saved = Store(), model.state_dict().keys()
        names: dict[int, str] = {}
        parameters = dict(model.named_parameters(remove_duplicate=False))
        for name, tensor in (
            parameters | dict(model.named_buffers(remove_duplicate=False))
        ).items():
            store.first_names[name] = names.setdefault(id(tensor), name)
            if store.first_names[name] == name:
                of_parameter = "parameter" if tensor.requires_grad else "frozen"
                of_buffer = "buffer" if name in saved else "constant"
                store.tensors[name] = tensor.detach()
                store.roles[name] = of_parameter if name in parameters else of_buffer
        return store

    def add_constant(self, tensor: torch.Tensor) -> str:
        name = f"constant/{len(self.tensors)}"
        self.tensors[name], self.roles[name] = tensor.detach(), "constant"
        return name


def shape_of(call: Any) -> list[int] | None:
    value = call.meta.get("val")
    if not isinstance(value, torch.Tensor):
        return None
    return [size if isinstance(size, int) else -1 for size in value.shape]


def layer_of(call: Any) -> str:
    stack = list(call.meta.get("nn_module_stack", {}).values())
    return str(stack[-1][0]).removeprefix("model").removeprefix(".") if stack else ""


class Translator:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def translate(self, module: Any, inputs: list[Any], mode: Node) -> list[Any]:
        """Returns the graph's outputs. `mode` has the flags that its nodes get."""
        known: dict[Any, Any] = {}
        given = iter(inputs)

        def value_of(value: Any) -> Any:
            return known[value] if isinstance(value, torch.fx.Node) else value

        for call in module.graph.nodes:
            args = [mapped(value, value_of) for value in call.args]
            if call.op == "output":
                return list(args[0]) if isinstance(args[0], list) else args
            if call.op == "placeholder":
                known[call] = next(given)
            elif call.op == "get_attr":
                known[call] = getattr(module, call.target)
            else:
                named = {name: mapped(value, value_of) for name, value in call.kwargs.items()}
                node = replace(mode, shape=shape_of(call), layer=layer_of(call))
                known[call] = self.call(call, args, named, node)
        return []

    def call(self, call: Any, args: list[Any], named: dict[str, Any], node: Node) -> Any:
        name = getattr(call.target, "__name__", "")
        if name == "wrap_with_set_grad_enabled":
            return self.translate(args[1], args[2:], replace(node, no_grad=not args[0]))
        if name == "wrap_with_autocast":
            return self.translate(args[4], args[5:], replace(node, no_autocast=not args[2]))
        if call.target is operator.getitem:
            if isinstance(args[0], list):
                return args[0][args[1]]
            return self.add(replace(node, op="item", args={"self": args[0], "index": args[1]}))
        if call.target in INTEGER_NAMES and isinstance(call.meta.get("val"), torch.SymInt):
            operands = {"self": args[0], "other": args[1]}
            return self.add(replace(node, op=INTEGER_NAMES[call.target], args=operands))
        if getattr(call.target, "namespace", "") != "aten":
            # It is refused later, unless only an assertion needs it.
            return self.add(replace(node, op=str(call.target), args={"operands": args}))

        schema = call.target._schema
        named |= {p.name: value for p, value in zip(schema.arguments, args, strict=False)}
        defaults = {p.name: p.default_value for p in schema.arguments if p.has_default_value()}
        for p in schema.arguments:
            # An enumeration's default is a number that only this PyTorch can read.
            if p.name in ("dtype", "layout", "memory_format") and isinstance(
                defaults.get(p.name), int
            ):
                del defaults[p.name]
        op, overload = schema.name.removeprefix("aten::"), schema.overload_name
        if op == "sym_size":
            op, overload = "size", ""
        elif op in ("new_empty", "new_zeros", "new_ones", "new_full"):
            # Otherwise stochastic depth would seem to read the tensor whose type it takes.
            named["dtype"] = call.meta["val"].dtype
            del named["self"]
            op, overload = op.removeprefix("new_"), "memory_format" if op == "new_empty" else ""
        return self.add(replace(node, op=op, overload=overload, args=defaults | named))


def capture(model: Flattened, example: torch.Tensor, store: Store) -> list[Node]:
    """Exports the module in its present mode, for batches of any size."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            batch = {"images": {0: torch.export.Dim.DYNAMIC}}
            program = torch.export.export(model, (example,), dynamic_shapes=batch, strict=False)
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        raise InputError(
            f"torch.export cannot trace the model: {reason}",
            "a model must not branch on the values of tensors or on the batch size; "
            "use torch.where, or keep your own loop and use ferry.Loader in it",
        ) from error

    translator, inputs = Translator(), []
    placeholders = [call for call in program.graph.nodes if call.op == "placeholder"]
    for spec, call in zip(program.graph_signature.input_specs, placeholders, strict=True):
        node = Node("input", shape=shape_of(call))
        if spec.kind.name != "USER_INPUT":
            name = store.first_names.get(spec.target.removeprefix("model."))
            node.op = "tensor"
            node.args = {"name": name or store.add_constant(program.constants[spec.target])}
        inputs.append(translator.add(node))
    outputs = translator.translate(program.graph_module, inputs, Node(""))
    specs = zip(program.graph_signature.output_specs, outputs, strict=True)
    values = [value for spec, value in specs if spec.kind.name == "USER_OUTPUT"]
    return [*translator.nodes, Node("output", {"values": values})]
