"""Removes what only tracing needed, and works out which nodes share memory."""

from collections import defaultdict
from dataclasses import replace

import torch

from ferry._errors import InputError
from ferry._graphs.capture import Store
from ferry._graphs.nodes import Node, mapped, run
from ferry.lib import _native

DROPOUTS = ("dropout", "dropout_", "feature_dropout", "feature_dropout_")
# Each of these views a tensor or copies it, as the tensor's layout allows.
RESHAPES = ("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "contiguous", "to")


def is_identity(node: Node) -> bool:
    if node.op in DROPOUTS:
        return node.args["p"] == 0 or not node.args["train"]
    if node.op == "slice":
        args = node.args
        return args["start"] in (0, None) and args["end"] in (2**63 - 1, None) and args["step"] == 1
    return node.op == "alias"


def is_random(node: Node) -> bool:
    return bool(node.aten() and torch.Tag.nondeterministic_seeded in node.aten().tags)


def written_by(node: Node) -> list[Node]:
    parameters = node.aten()._schema.arguments if node.aten() else []
    written = [node.args.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
    return [value for value in written if isinstance(value, Node)]


def viewed_by(node: Node) -> Node | None:
    """Returns the node whose memory this one's result may share."""
    if node.op == "item":
        source: Node = node.args["self"]
        return source if viewed_by(source) else None
    results = node.aten()._schema.returns if node.aten() else []
    is_view = node.op == "type_as" or any(result.alias_info for result in results)
    return next(node.inputs(), None) if is_view else None


def base_of(node: Node) -> Node:
    while viewed := viewed_by(node):
        node = viewed
    return node


def without_identities(nodes: list[Node]) -> list[Node]:
    same: dict[Node, Node] = {}

    def renamed(value: object) -> object:
        return same.get(value, value) if isinstance(value, Node) else value

    for node in nodes:
        node.args = {name: mapped(value, renamed) for name, value in node.args.items()}
        if is_identity(node):
            same[node] = next(node.inputs())
        elif node.op in ("lift_fresh_copy", "detach_"):
            node.op = "clone" if node.op == "lift_fresh_copy" else "detach"
        elif node.op == "batch_norm":
            node.args["cudnn_enabled"] = True
    return [node for node in nodes if node not in same]


def without_unused(nodes: list[Node]) -> list[Node]:
    """Drops assertions too. What writes to memory or draws random numbers stays."""
    needed = {nodes[-1]}
    for node in reversed(nodes):
        if is_random(node) or written_by(node) or node.op.endswith("_norm") or node in needed:
            needed |= {node, *node.inputs()}
    return [node for node in nodes if node in needed]


def drop_empty_masks(nodes: list[Node], example: torch.Tensor) -> None:
    """transformers makes masks that hide nothing when it is traced, and they slow attention."""
    of_sizes: set[Node] = set()
    for node in nodes:
        is_pure = (
            node.op not in ("input", "tensor") and not is_random(node) and not node.overwritten
        )
        if node.op == "size" or (is_pure and of_sizes.issuperset(node.inputs())):
            of_sizes.add(node)
    masks = {node.args.get("attn_mask") for node in nodes} & of_sizes
    for mask in masks:
        pure = [node for node in nodes if node in of_sizes or node.op == "input"]
        steps = without_unused([*pure, Node("output", {"values": [mask]})])
        if not set(pure).issuperset(source for step in steps for source in step.inputs()):
            continue
        (values,) = run(steps, example, {})
        for node in nodes if values.dtype == torch.bool and values.all() else ():
            if node.args.get("attn_mask") is mask:
                node.args["attn_mask"] = None


def stop_writing_in_place(nodes: list[Node]) -> None:
    """Makes `relu_` and the like new tensors where nothing else can see the difference."""
    users = defaultdict(list)
    for node in nodes:
        for source in node.inputs():
            users[source].append(node)
    for node in nodes:
        target, plain = node.args.get("self"), replace(node, op=node.op.removesuffix("_"))
        if not isinstance(target, Node) or written_by(node) != [target] or not plain.aten():
            continue
        names = [[p.name for p in one.aten()._schema.arguments] for one in (node, plain)]
        is_own = target.op not in ("input", "tensor") and not viewed_by(target)
        is_unseen = users[target][-1] is node and not any(map(viewed_by, users[target][:-1]))
        if names[0] == names[1] and is_own and is_unseen and not node.no_grad:
            node.op = plain.op


def mark_overwritten(nodes: list[Node], store: Store) -> None:
    written: set[Node] = set()
    for node in reversed(nodes):
        base = base_of(node)
        node.overwritten = base in written and node.op != "tensor"
        written |= set(map(base_of, written_by(node)))
    for node in written:
        if node.op == "tensor" and store.roles[node.args["name"]] == "constant":
            raise InputError(
                "the model changes a tensor outside its state_dict, which a resume would lose",
                "register that tensor as a persistent buffer",
            )


def check_operators(nodes: list[Node]) -> None:
    allowed = set(_native.graph_operators())
    for node in nodes:
        if node.op not in allowed:
            raise InputError(
                f"the layer `{node.layer}` calls `{node.op}`, which Ferry does not run",
                "write that layer with other operators, or use ferry.Loader in your own loop",
            )


def simplified(nodes: list[Node], store: Store, example: torch.Tensor) -> list[Node]:
    nodes = without_unused(without_identities(nodes))
    check_operators(nodes)
    stop_writing_in_place(nodes)
    mark_overwritten(nodes, store)
    drop_empty_masks(nodes, example)
    nodes = without_unused(nodes)
    # Tracing drops a `contiguous` that did nothing, which a channels-last tensor would have needed.
    for node in nodes:
        if node.op in ("view", "_unsafe_view") and "size" in node.args and not node.overwritten:
            node.op, node.args = "reshape", {"self": node.args["self"], "shape": node.args["size"]}
        elif node.op == "view_as" and not node.overwritten:
            node.op = "reshape_as"
    return nodes


def takes_any_layout(nodes: list[Node]) -> bool:
    """A write through a reshaped tensor is lost if the layout makes that a copy."""
    of_weights_or_images: set[Node] = set()
    for node in nodes:
        is_4d_source = node.op in ("input", "tensor") and len(node.shape or ()) == 4
        if is_4d_source or not of_weights_or_images.isdisjoint(node.inputs()):
            of_weights_or_images |= set() if node.op == "size" else {node}
    return not any(node.overwritten and node.op in RESHAPES for node in of_weights_or_images)
