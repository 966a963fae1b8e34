"""Matrix products and determinants."""

from collections.abc import Sequence

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.broadcast import broadcast_shape, stretch
from tilewright.ops.requirements import require, require_same
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.procedure import Writer, procedure


def product(a: Expr, b: Expr) -> Expr:
    """A term of a sum of products. Those of 8-bit integers and of 16-bit floats are exact, in 32 bits."""
    if a.dtype in ("int8", "uint8") and dtypes.is_integer(b.dtype):
        return a.astype("int32") * b.astype("int32")
    return a.astype("float32") * b if a.dtype in dtypes.HALVES else a * b


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product, as in NumPy: leading axes broadcast, and a vector stands for one row or column."""
    require(a.ndim > 0 and b.ndim > 0, "a matrix product needs at least one dimension on each side")
    require_same(a.shape[-1], b.shape[-2:][0], "the inner sizes of a matrix product")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    k = reduce.reduce_axis((0, a.shape[-1]), "k")

    def element(*i: Expr) -> Expr:
        which, row, column = i[: len(batch)], i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
        left, right = (stretch(side.shape[:-2], batch, which) for side in (a, b))
        return reduce.sum(product(a[(*left, *row, k)], b[(*right, k, *column)]), axis=k)

    return compute([*batch, *rows, *columns], element, "matmul")


def _parse_equation(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    """The label of each axis of the operands and the result. Those under "..." are numbered from the right."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(ranks), f"the equation {equation!r} does not have {len(ranks)} operands")

    def labels(term: str, hidden: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(str(n) for n in range(hidden if dots else 0, 0, -1)), *after]

    operands = [labels(term, rank - len(term) + 3) for term, rank in zip(terms, ranks, strict=True)]
    require(
        [len(axes) for axes in operands] == list(ranks),
        f"the equation {equation!r} does not fit the operands' dimensions",
    )
    hidden = max(sum(label.isdigit() for label in axes) for axes in operands)
    implied = "..." + "".join(sorted(label for label in set(left) if label.isalpha() and left.count(label) == 1))
    result = labels(right if arrow else implied, hidden)
    known = {label for axes in operands for label in axes}
    require(
        known >= set(result) and len(set(result)) == len(result),
        f"the result of {equation!r} has unknown or repeated labels",
    )
    return operands, result


def einsum(equation: str, *tensors: Tensor) -> Tensor:
    operands, result = _parse_equation(equation, [tensor.ndim for tensor in tensors])
    sizes: dict[str, Size] = {}
    for labels, tensor in zip(operands, tensors, strict=True):
        for label, size in zip(labels, tensor.shape, strict=True):
            (sizes[label],) = broadcast_shape([sizes.get(label, 1)], [size])
    over = {label: reduce.reduce_axis((0, size), label) for label, size in sizes.items() if label not in result}

    def element(*i: Expr) -> Expr:
        at = dict(zip(result, i, strict=True)) | over
        first, *others = (
            tensor[stretch(tensor.shape, [sizes[label] for label in labels], [at[label] for label in labels])]
            for labels, tensor in zip(operands, tensors, strict=True)
        )
        for factor in others:
            first = first * factor
        return reduce.sum(first, list(over.values()))

    return compute([sizes[label] for label in result], element, "einsum")


def determinant(x: Tensor) -> Tensor:
    """The determinant of each matrix in the last two axes, by elimination with partial pivoting."""
    require(x.ndim >= 2, "its input must have at least two dimensions")
    require_same(x.shape[-2], x.shape[-1], "a matrix's rows and columns")
    size = x.shape[-1]

    def write(w: Writer, result: Tensor) -> None:
        with w.loops(x.shape[:-2], "parallel") as which:
            matrix, total = w.scratch("matrix", [size, size], "float64"), w.variable("total", 1, "float64")
            with w.loops([size, size]) as i:
                w.store(matrix, i, x[(*which, *i)])
            with w.loop("column", size) as column:
                best = w.variable("best", column)
                with w.loop("row", size - column) as step:
                    with w.when(abs(matrix[column + step, column]) > abs(matrix[best[()], column])):
                        w.store(best, (), column + step)
                with w.loop("swap", size) as at:
                    held = w.let("held", matrix[best[()], at])
                    w.store(matrix, (best[()], at), matrix[column, at])
                    w.store(matrix, (column, at), held)
                pivot = w.let("pivot", matrix[column, column])
                w.store(total, (), total[()] * scalar.select(best[()] > column, -pivot, pivot))
                with w.when(~pivot.equal(0)), w.loop("row", size - 1 - column) as step:
                    row = column + 1 + step
                    factor = w.let("factor", matrix[row, column] / pivot)
                    with w.loop("eliminate", size) as at:
                        w.store(matrix, (row, at), matrix[row, at] - factor * matrix[column, at])
            w.store(result, which, total[()])

    return procedure("determinant", [(x.shape[:-2], x.dtype)], write)[0]
