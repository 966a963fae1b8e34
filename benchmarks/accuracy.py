"""The error of each algorithm on one layer of random normal values, against float64."""

import numpy as np
import onnx
import torch
from common import print_header, print_row

from tilewright.driver.assemble import assemble
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.runtime.arrays import relative_error

IMAGE, FILTERS = (1, 256, 24, 24), (256, 256, 3, 3)
LAYERS = {
    "3×3 convolution": ("Conv<pads=[1,1,1,1]>", IMAGE, FILTERS, lambda x, w: torch.conv2d(x, w, padding=1)),
    "The same, stride 2": ("Conv<strides=[2,2]>", IMAGE, FILTERS, lambda x, w: torch.conv2d(x, w, stride=2)),
    "Matrix product": ("MatMul", (1, 128, 768), (768, 768), torch.matmul),
}


def main():
    print_header("Layer", "Variant", "Error")
    random = np.random.default_rng(0)
    for name, (operator, *shapes, reference) in LAYERS.items():
        x, w = (random.standard_normal(shape, np.float32) for shape in shapes)
        graph = f"layer (float{list(x.shape)} x) => (y) {{ y = {operator}(x, w) }}"
        source = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
        source.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        exact = reference(torch.from_numpy(x).double(), torch.from_numpy(w).double()).numpy()
        plan = plan_for(source, Options.parse())
        (task,) = plan.tasks
        for variant in task.variants:
            model = assemble(plan, {task: (task.default_of(variant), "default")})
            print_row(name, f"`{variant}`", f"{relative_error([model(x)], [exact]):.1e}")


if __name__ == "__main__":
    main()
