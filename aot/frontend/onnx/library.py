"""Where a node's meaning comes from, and the message for nodes that have none."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.onnx.custom import CUSTOM
from aot.frontend.onnx.order import label_of, subgraphs
from aot.frontend.onnx.registry import OPERATORS, Operator
from aot.frontend.onnx.schemas import Schema, domain_of, find_schema, newest_opsets
from aot.frontend.onnx.tensors import NO_STRINGS
from aot.options import Options

Opsets = Mapping[str, int]

REFUSED = {
    **dict.fromkeys(["RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"], NO_STRINGS),
    "CategoryMapper": NO_STRINGS,
    **dict.fromkeys(["CastMap", "DictVectorizer"], "maps are not supported; pass the features as a tensor"),
    "ImageDecoder": "image decoding is not supported; decode outside the model and pass the pixels",
    **dict.fromkeys(
        ["Adagrad", "Adam", "Gradient", "Momentum"], "training operators are not supported; export for inference"
    ),
}


class UnsupportedError(CompileError):
    """An operator that nothing gives a meaning to."""


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


class OperatorLibrary:
    """The operators that one model can use."""

    def __init__(self, model: ModelProto, options: Options, path: Path, *, counts_loops: bool) -> None:
        self.options = options
        self.path = path
        """The model's file, beside which its external data is."""
        self.counts_loops = counts_loops
        """Whether to find the trips of loops that only count."""
        self.loops_counted = 0
        self.nodes_imported = 0
        self._functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
        self._sizes: dict[tuple[str, str, str], int] = {}
        limits.check(self._size(model.graph.node, 0), limits.NODES, "with functions inlined, the number of nodes")

    def _size(self, nodes: Iterable[NodeProto], depth: int) -> int:
        """Counts without inlining, as functions that call each other twice make a huge model of a small file."""
        limits.check(depth, limits.NESTING, "the nesting of subgraphs and functions, which may not call themselves,")
        total = 0
        for node in nodes:
            key = (domain_of(node.domain), node.op_type, node.overload)
            if key in self._functions and key not in self._sizes:
                self._sizes[key] = self._size(self._functions[key].node, depth + 1)
            total += self._sizes.get(key, 0) + 1 + sum(self._size(graph.node, depth + 1) for graph in subgraphs(node))
        return total

    def opset(self, node: NodeProto, opsets: Opsets) -> int:
        domain = domain_of(node.domain)
        newest = newest_opsets().get(domain)
        if newest is None:
            return opsets.get(domain, 1)
        if domain not in opsets:
            raise CompileError(f"{label_of(node)}: the model does not say which opset of {domain or 'ai.onnx'} it uses")
        version = opsets[domain]
        if version > newest:
            problem = f"opset {version} of {domain or 'ai.onnx'} is newer than {newest}, the newest that aotc knows"
            raise CompileError(f"{label_of(node)}: {problem}; export with an older opset, or upgrade aotc")
        if version < 1:
            raise CompileError(f"{label_of(node)}: there is no opset {version}; export the model again")
        return version

    def schema(self, node: NodeProto, opsets: Opsets) -> Schema | None:
        """An operator that comes before its time, as onnxruntime's tools write some, has its first definition."""
        domain = domain_of(node.domain)
        if domain not in newest_opsets():
            return None
        opset = self.opset(node, opsets)
        last = opset if (domain, node.op_type, node.overload) in self._functions else newest_opsets()[domain]
        return next(filter(None, (find_schema(domain, node.op_type, k) for k in range(opset, last + 1))), None)

    def find(self, node: NodeProto, opsets: Opsets) -> Operator | Schema | FunctionProto | None:
        """The user's C function, else our builder, else ONNX's function body, else the model's own function."""
        domain = domain_of(node.domain)
        if {node.op_type, f"{domain}.{node.op_type}"} & self.options.custom_ops.keys():
            return CUSTOM
        schema, function = self.schema(node, opsets), self._functions.get((domain, node.op_type, node.overload))
        if (domain, node.op_type) in OPERATORS and (schema or not function):
            return OPERATORS[domain, node.op_type]
        return schema if schema and schema.has_body else function

    def unsupported(self, nodes: Iterable[NodeProto], opsets: Opsets) -> CompileError | None:
        """One message for every unsupported operator among these nodes and inside them."""
        users: dict[tuple[str, str], list[str]] = {}
        for node in self._meaningless(nodes, opsets):
            users.setdefault((node.domain, node.op_type), []).append(label_of(node))
        lines = []
        for (domain, op_type), labels in users.items():
            reason = f": {REFUSED[op_type]}" if op_type in REFUSED else ""
            where = f" (domain {domain!r})" if domain else ""
            lines.append(f"  {', '.join(labels)}{where}{reason}")
        advice = (
            "`aotc ops` lists what is supported. Cut the graph with --outputs, or bind a C function with --custom-op"
        )
        return UnsupportedError("\n".join(["unsupported operators:", *lines, advice])) if lines else None

    def _meaningless(self, nodes: Iterable[NodeProto], opsets: Opsets) -> Iterator[NodeProto]:
        pending, seen = [(nodes, opsets)], set()
        for group, versions in pending:
            for node in group:
                meaning = self.find(node, versions)
                pending += [(graph.node, versions) for graph in subgraphs(node)]
                if meaning is None:
                    yield node
                elif isinstance(meaning, FunctionProto) and id(meaning) not in seen:
                    seen.add(id(meaning))
                    pending.append((meaning.node, {**versions, **opsets_of(meaning.opset_import)}))
