"""A vectorized loop as loads and stores of up to 16 bytes, wherever they are provably contiguous and aligned."""

from tilewright.analysis.lanes import is_aligned_run, lanes_of, same_in_all_lanes
from tilewright.codegen.gpu.values import CValues, indented
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Var
from tilewright.ir.rewrite import at_step, substitute
from tilewright.ir.stmt import Store
from tilewright.target.gpus import VECTOR_BYTES

_FAMILIES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "uint", "int64": ""}
_FIELDS = "xyzw"

Conditions = tuple[Expr, ...]


def _is_vector(buffer: Buffer, indices: tuple[Expr, ...], lane: Var) -> bool:
    count = len(lanes_of(lane))
    fits = buffer.dtype in _FAMILIES and count in (2, 4) and count * dtypes.itemsize(buffer.dtype) <= VECTOR_BYTES
    return fits and buffer.table is None and buffer.scope != "register" and is_aligned_run(buffer.offset(indices), lane)


def _spelling(values: CValues, dtype: str, lane: Var) -> dict[str, object]:
    family, count = _FAMILIES[dtype] or values.dialect.long.replace(" ", ""), len(lanes_of(lane))
    return {"kind": f"{family}{count}", "count": count}


def _vector_loads(value: Expr, lane: Var) -> dict[Load, Conditions]:
    """The loads that all lanes make together, each with the conditions under which they do."""
    found: dict[Load, list[Conditions | None]] = {}
    seen: set[tuple] = set()

    def visit(node: Expr, conditions: Conditions | None) -> None:
        key = node.serial, conditions is None, *(condition.serial for condition in conditions or ())
        if not node.reads or key in seen:
            return
        seen.add(key)
        if isinstance(node, Load) and _is_vector(node.buffer, node.args, lane):
            found.setdefault(node, []).append(conditions)
        elif arith.is_op(node, "select"):
            test = same_in_all_lanes(node.args[0], lane)
            visit(node.args[0], conditions)
            for side, holds in zip(node.args[1:], (True, False), strict=True):
                visit(side, None if test is None or conditions is None else (*conditions, test if holds else ~test))
        else:
            for arg in node.args:
                visit(arg, conditions)

    visit(value, ())
    always = {read: () for read, uses in found.items() if any(use is not None and not use for use in uses)}
    return {read: uses[0] for read, uses in found.items() if len(uses) == 1 and uses[0] is not None} | always


def uses_vectors(store: Store, lane: Var) -> bool:
    """The compiler joins neighbouring reads of shared memory by itself, and a plain loop is easier to read."""
    fetched = [read for read in _vector_loads(store.value, lane) if read.buffer.scope != "shared"]
    return _is_vector(store.buffer, store.indices, lane) or bool(fetched)


def _address(values: CValues, buffer: Buffer, indices: tuple[Expr, ...], lane: Var) -> str:
    return "&" + values.element(buffer, at_step(buffer.offset(indices), lane, 0))


def _load(values: CValues, read: Load, conditions: Conditions, lane: Var) -> str:
    dialect, words = values.dialect, _spelling(values, read.dtype, lane)
    kind, name = words["kind"], values.fresh(f"{read.buffer.name}_lanes")

    def loaded() -> str:
        return dialect.load_vector.format(**words, address=_address(values, read.buffer, read.args, lane))

    if not conditions:
        values.begin(*read.args)
        values.line(f"const {kind} {name} = {loaded()};")
        return name

    def guarded(remaining: list[Expr]) -> None:
        values.begin(*remaining[:1] or read.args)
        if not remaining:
            values.line(f"{name} = {loaded()};")
            return
        test = values.of(remaining[0])
        with values.scope() as scope:
            guarded(remaining[1:])
        values.scopes[-1].lines += [f"if ({test}) {{", *indented(scope.lines), "}"]

    zeros = ", ".join(dialect.literal(0, read.dtype) for _ in lanes_of(lane))
    values.line(f"{kind} {name} = {dialect.make_vector.format(**words, lanes=zeros)};")
    # A condition that reads memory may be safe only under those before it.
    guarded(list(conditions) if any(part.reads for part in conditions) else [scalar.all_of(conditions)])
    return name


def store_vector(values: CValues, store: Store, lane: Var) -> None:
    reads = _vector_loads(store.value, lane)
    names = {read: _load(values, read, conditions, lane) for read, conditions in reads.items()}
    lanes = []
    for step in lanes_of(lane):
        parts = {read: Var("part", dtype=read.dtype) for read in reads}
        values.scopes[-1].names.update({parts[read]: f"{name}.{_FIELDS[step]}" for read, name in names.items()})
        lanes.append(substitute(store.value, {lane: step, **parts}))
    if len(reads) == 1 and _is_zero_padded(store.value, *reads):
        texts = [f"{name}.{_FIELDS[step]}" for name in names.values() for step in lanes_of(lane)]
    else:
        values.begin(*lanes)
        texts = [values.of(value) for value in lanes]
    if _is_vector(store.buffer, store.indices, lane):
        words, address = (
            _spelling(values, store.buffer.dtype, lane),
            _address(values, store.buffer, store.indices, lane),
        )
        vector = values.dialect.make_vector.format(**words, lanes=", ".join(texts))
        values.line(values.dialect.store_vector.format(**words, address=address, vector=vector))
        return
    for step, text in enumerate(texts):
        values.line(
            f"{values.element(store.buffer, at_step(store.buffer.offset(store.indices), lane, step))} = {text};"
        )


def _is_zero_padded(value: Expr, read: Load) -> bool:
    """Whether `value` is `read` under some conditions and zero otherwise, as its vector already is."""
    while arith.is_op(value, "select") and scalar.is_const(value.args[2], 0):
        value = value.args[1]
    return value is read
