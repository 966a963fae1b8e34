"""A formula that the GPU's benchmark and its tests share."""

from tilewright import te
from tilewright.ops import winograd


def winograd_backward(channels, size=7):
    """A 3x3 convolution in NCHW as six stages with tiles of 2, whose last tiles read past the padded data.

    The tensors are the data, the kernel, the output, its gradient and the data's gradient.
    """
    data, kernel = (
        te.placeholder((1, channels, size, size), name="data"),
        te.placeholder((channels, channels, 3, 3), name="kernel"),
    )
    output_matrix, weight_matrix, data_matrix = winograd.transform_matrices(2)
    A, G, B = (te.table(matrix, "float32") for matrix in (output_matrix.T, weight_matrix, data_matrix.T))
    side = (size + 1) // 2
    (r, s), (a, b) = ([te.reduce_axis((0, extent)) for _ in range(2)] for extent in (3, 4))
    c, tiles = te.reduce_axis((0, channels), "c"), side * side

    def padded(n, c, h, w):
        return te.if_then_else(te.all(h >= 1, h <= size, w >= 1, w <= size), data[n, c, h - 1, w - 1], 0.0)

    pad = te.compute((1, channels, size + 2, size + 2), padded, "data_pad")
    U = te.compute(
        (4, 4, channels, channels),
        lambda e, v, i, o: te.sum(kernel[o, i, r, s] * G[e, r] * G[v, s], [r, s]),
        "kernel_pack",
    )
    tile = te.compute(
        (channels, tiles, 4, 4),
        lambda i, p, e, v: pad[p // tiles, i, p // side % side * 2 + e, p % side * 2 + v],
        "input_tile",
    )
    V = te.compute(
        (4, 4, channels, tiles), lambda e, v, i, p: te.sum(tile[i, p, a, b] * B[a, e] * B[b, v], [a, b]), "data_pack"
    )
    M = te.compute((4, 4, channels, tiles), lambda e, v, o, p: te.sum(U[e, v, c, o] * V[e, v, c, p], c), "bgemm")
    Y = te.compute(
        (channels, tiles, 2, 2), lambda o, p, y, x: te.sum(M[a, b, o, p] * A[a, y] * A[b, x], [a, b]), "inverse"
    )
    output = te.compute(data.shape, lambda n, o, h, w: Y[o, n * tiles + h // 2 * side + w // 2, h % 2, w % 2], "output")
    dy = te.placeholder(output.shape, name="dy")
    return [data, kernel, output, dy, *te.gradient(output, [data], head=dy)]
