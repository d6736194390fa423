"""Making a traced ONNX graph small, so that it loads and runs quickly. Its results stay the same.

ndonnx wraps each reduction in some thirty nodes, for NaN and for empty arrays, and repeats every constant and index.
"""

from collections import ChainMap
from collections.abc import Iterator
from itertools import count

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, numpy_helper

_PLUMBING = {"Constant", "Identity", "Squeeze", "Unsqueeze"}


def _branches(node: NodeProto) -> dict[str, GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def _is_guarded_reduction(node: NodeProto) -> bool:
    """ndonnx's branch for an empty array, which onnxruntime reduces to the same value by itself."""
    if node.op_type != "If":
        return False
    guard, work = ({own.op_type for own in _branches(node)[name].node} for name in ("then_branch", "else_branch"))
    return "Expand" in guard and work - _PLUMBING in ({"ReduceMax"}, {"ReduceMin"})


def _is_nan(node: NodeProto) -> bool:
    if node.op_type != "Constant" or not (value := node.attribute[0]).HasField("t") or value.t.dims:
        return False
    return value.t.data_type == onnx.TensorProto.FLOAT and bool(np.isnan(numpy_helper.to_array(value.t)))


def _without_guards(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        if _is_guarded_reduction(node):
            work = _branches(node)["else_branch"]
            yield from work.node
            yield onnx.helper.make_node("Identity", [work.output[0].name], node.output)
        else:
            yield node


class _Merger:
    """Works each value out once, and gives it a short name."""

    def __init__(self) -> None:
        self._fresh = (f"v{number}" for number in count())
        self._nans: set[str] = set()

    def merge(self, graph: GraphProto, names: ChainMap[str, str], known: ChainMap[bytes, list[str]]) -> None:
        nodes = []
        constants: dict[bytes, list[str]] = {}  # onnxruntime speeds up only what has its constants in its own branch
        for node in _without_guards(graph):
            node.input[:] = [names.get(name, name) for name in node.input]
            if node.op_type == "Identity" or (node.op_type == "Where" and node.input[1] in self._nans):
                names[node.output[0]] = node.input[-1]
                continue
            for branch in _branches(node).values():
                self._merge_branch(branch, names.new_child(), known.new_child())
            outputs = list(node.output)
            node.name, node.doc_string, node.output[:] = "", "", []
            seen, key = constants if node.op_type == "Constant" else known, node.SerializeToString()
            if key not in seen:
                node.output[:] = seen[key] = [next(self._fresh) for _ in outputs]
                self._nans.update(node.output if _is_nan(node) else ())
                nodes.append(node)
            names.update(zip(outputs, seen[key], strict=True))
        _set_nodes(graph, nodes)
        del graph.value_info[:]

    def _merge_branch(self, branch: GraphProto, names: ChainMap[str, str], known: ChainMap[bytes, list[str]]) -> None:
        for given in branch.input:
            names[given.name] = next(self._fresh)
            given.name = names[given.name]
        self.merge(branch, names, known)
        own = {name for node in branch.node if node.op_type != "Constant" for name in node.output}
        for output in branch.output:
            output.name = names.get(output.name, output.name)
            if output.name in own:
                own.remove(output.name)
            else:  # a branch must make each of its outputs itself
                branch.node.append(onnx.helper.make_node("Identity", [output.name], [next(self._fresh)]))
                output.name = branch.node[-1].output[0]
        branch.name = "branch"


def _set_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    kept = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(kept.node)


def _drop_unused(graph: GraphProto) -> set[str]:
    """Gives the names that the graph reads."""
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(node.input, *map(_drop_unused, _branches(node).values()))
            nodes.append(node)
    _set_nodes(graph, nodes[::-1])
    return needed


def pruned(model: onnx.ModelProto) -> onnx.ModelProto:
    """For a graph in which no value is ever NaN."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    names: ChainMap[str, str] = ChainMap()
    _Merger().merge(result.graph, names, ChainMap())
    result.graph.node.extend(
        onnx.helper.make_node("Identity", [names[output.name]], [output.name]) for output in result.graph.output
    )
    _drop_unused(result.graph)
    return result
