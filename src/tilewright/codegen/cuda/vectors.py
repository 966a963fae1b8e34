"""A vectorized loop as loads and stores of up to 16 bytes, wherever they are provably contiguous and aligned."""

from tilewright.codegen.cuda.values import CudaValues, indented
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Var
from tilewright.ir.rewrite import at_step, substitute
from tilewright.ir.stmt import Store
from tilewright.target.gpus import VECTOR_BYTES

_FAMILIES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "uint", "int64": "longlong"}
_FIELDS = "xyzw"

Conditions = tuple[Expr, ...]


def _lanes(lane: Var) -> range:
    return range(int(lane.hi) + 1)


def same_in_all_lanes(condition: Expr, lane: Var) -> Expr | None:
    """The condition without the lane, if that makes no difference."""
    first, *others = (at_step(condition, lane, step) for step in _lanes(lane))
    return first if all(other is first for other in others) else None


def _vector_type(buffer: Buffer, indices: tuple[Expr, ...], lane: Var) -> str | None:
    count, offset = len(_lanes(lane)), buffer.offset(indices)
    fits = buffer.dtype in _FAMILIES and count in (2, 4) and count * dtypes.itemsize(buffer.dtype) <= VECTOR_BYTES
    if not fits or buffer.table is not None or buffer.scope == "register":
        return None
    start = at_step(offset, lane, 0)
    contiguous = all(at_step(offset, lane, step) is start + step for step in _lanes(lane))
    return f"{_FAMILIES[buffer.dtype]}{count}" if contiguous and arith.same(start % count, 0) else None


def _vector_loads(value: Expr, lane: Var) -> dict[Load, Conditions]:
    """The loads that all lanes make together, each with the conditions under which they do."""
    found: dict[Load, list[Conditions | None]] = {}
    seen: set[tuple] = set()

    def visit(node: Expr, conditions: Conditions | None) -> None:
        key = node.serial, conditions is None, *(condition.serial for condition in conditions or ())
        if not node.reads or key in seen:
            return
        seen.add(key)
        if isinstance(node, Load) and _vector_type(node.buffer, node.args, lane):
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
    return bool(_vector_type(store.buffer, store.indices, lane) or fetched)


def _address(values: CudaValues, buffer: Buffer, indices: tuple[Expr, ...], lane: Var) -> str:
    return "&" + values.element(buffer, at_step(buffer.offset(indices), lane, 0))


def _load(values: CudaValues, read: Load, conditions: Conditions, lane: Var) -> str:
    kind, name = _vector_type(read.buffer, read.args, lane), values.fresh(f"{read.buffer.name}_lanes")
    if not conditions:
        values.begin(*read.args)
        values.line(f"const {kind} {name} = *(const {kind}*){_address(values, read.buffer, read.args, lane)};")
        return name

    def guarded(remaining: list[Expr]) -> None:
        values.begin(*remaining[:1] or read.args)
        if not remaining:
            values.line(f"{name} = *(const {kind}*){_address(values, read.buffer, read.args, lane)};")
            return
        test = values.of(remaining[0])
        with values.scope() as scope:
            guarded(remaining[1:])
        values.scopes[-1].lines += [f"if ({test}) {{", *indented(scope.lines), "}"]

    values.line(f"{kind} {name} = {{}};")
    # A condition that reads memory may be safe only under those before it.
    guarded(list(conditions) if any(part.reads for part in conditions) else [scalar.all_of(conditions)])
    return name


def store_vector(values: CudaValues, store: Store, lane: Var) -> None:
    reads = _vector_loads(store.value, lane)
    names = {read: _load(values, read, conditions, lane) for read, conditions in reads.items()}
    lanes = []
    for step in _lanes(lane):
        parts = {read: Var("part", dtype=read.dtype) for read in reads}
        values.scopes[-1].names.update({parts[read]: f"{name}.{_FIELDS[step]}" for read, name in names.items()})
        lanes.append(substitute(store.value, {lane: step, **parts}))
    if len(reads) == 1 and _is_zero_padded(store.value, *reads):
        texts = [f"{name}.{_FIELDS[step]}" for name in names.values() for step in _lanes(lane)]
    else:
        values.begin(*lanes)
        texts = [values.of(value) for value in lanes]
    if kind := _vector_type(store.buffer, store.indices, lane):
        address = _address(values, store.buffer, store.indices, lane)
        values.line(f"*({kind}*){address} = make_{kind}({', '.join(texts)});")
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
