"""`contrib.tedd`: a schedule as Graphviz text."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from tilewright.classic.errors import UnsupportedError
from tilewright.runtime.files import replacing
from tilewright.schedule import Schedule, Stage
from tilewright.schedule.relations import Split

_Edges = Iterator[tuple[Any, Any, str]]  # From, to, and the edge's label.
_ROOT = "root"


def _label(node: Any) -> str:
    if isinstance(node, Stage):
        return "\n".join([repr(node.tensors[0]), *(f"{node.kinds.get(x, 'for')} {x.name}" for x in node.loops)])
    return node if isinstance(node, str) else f"{node.name} ({node.size})"


def _drawing(edges_of: Callable[[Schedule], _Edges]) -> Callable[..., str | None]:
    def draw(sch: Schedule, show_svg: bool = False, dot_file_path: str = "", output_dot_string: bool = False) -> Any:
        if show_svg:
            raise UnsupportedError("show_svg", "pass dot_file_path=, and draw that file with Graphviz")
        edges = list(edges_of(sch))
        numbers = {node: at for at, node in enumerate(dict.fromkeys(node for edge in edges for node in edge[:2]))}
        lines = [
            f"{at} [shape=box, label={json.dumps(_label(node), ensure_ascii=False)}]" for node, at in numbers.items()
        ]
        lines += [
            f"{numbers[a]} -> {numbers[b]} [label={json.dumps(text, ensure_ascii=False)}]" for a, b, text in edges
        ]
        text = "\n  ".join(["digraph {", *lines]) + "\n}\n"
        if dot_file_path:
            with replacing(dot_file_path) as file:
                file.write(text.encode())
        return text if output_dot_string else None

    return draw


@_drawing
def viz_dataflow_graph(s: Schedule) -> _Edges:
    return ((s[tensor], stage, "") for stage in s.stages for tensor in stage.op.input_tensors)


@_drawing
def viz_schedule_tree(s: Schedule) -> _Edges:
    for stage in s.stages:
        host, axis = stage.attachment or (_ROOT, None)
        yield host, stage, "inlined" if stage.inlined else "" if axis is None else axis.name


@_drawing
def viz_itervar_relationship_graph(s: Schedule) -> _Edges:
    for relation in (relation for stage in s.stages for relation in stage.relations):
        if isinstance(relation, Split):
            yield from ((relation.parent, part, "split") for part in (relation.outer, relation.inner))
        else:
            yield from ((parent, relation.fused, "fuse") for parent in relation.parents)
