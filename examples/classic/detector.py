"""Tunes a detector in NHWC. Its mask head runs on a batch that is known only once the boxes are chosen.

    tilewright classic examples/classic/detector.py [TRIALS_FOR_EACH_TASK] [--mask-rcnn]

With --mask-rcnn it takes torchvision's model, with random weights, in place of the small one here.
"""

import sys

import torch
import tvm
import tvm.testing
from torch import nn
from tvm import auto_scheduler, relay
from tvm.runtime.vm import VirtualMachine

trials = int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 8
LOG = "detector.json"


class SmallDetector(nn.Module):
    """Scores each 8 x 8 cell of its features, and draws a mask for those above the average."""

    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 32, 3, stride=2, padding=1), nn.ReLU())
        self.mask_head = nn.Sequential(
            nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(32, 4, 2, stride=2), nn.Sigmoid()
        )

    def forward(self, image):
        cells = self.backbone(image).reshape(32, 4, 8, 4, 8).permute(1, 3, 0, 2, 4).reshape(16, 32, 8, 8)
        scores = cells.mean((1, 2, 3))
        chosen = torch.nonzero(scores > scores.mean())[:, 0]
        return scores[chosen], self.mask_head(cells[chosen])


class MaskRCNN(nn.Module):
    def __init__(self):
        from torchvision.models.detection import maskrcnn_resnet50_fpn

        super().__init__()
        self.model = maskrcnn_resnet50_fpn(weights_backbone=None, min_size=300, max_size=500, box_score_thresh=0)

    def forward(self, image):
        (found,) = self.model(image)
        return found["scores"], found["masks"]


torch.manual_seed(0)
model, side = (MaskRCNN(), 300) if "--mask-rcnn" in sys.argv else (SmallDetector(), 64)
example, image = torch.rand(2, 1, 3, side, side)
with torch.no_grad():
    traced = torch.jit.trace(model.eval(), example, check_trace=False)
    expected = model(image)

mod, params = relay.frontend.from_pytorch(traced, [("image", tuple(example.shape))])
to_nhwc = relay.transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"], "nn.conv2d_transpose": ["NHWC", "default"]})
with tvm.transform.PassContext(opt_level=3):
    mod = tvm.transform.Sequential([relay.transform.RemoveUnusedFunctions(), to_nhwc])(mod)

tasks, weights = auto_scheduler.extract_tasks(mod["main"], params, "llvm")
for task, weight in zip(tasks, weights, strict=True):
    is_dynamic = any(isinstance(size, tvm.tir.Any) for tensor in task.compute_dag.tensors for size in tensor.shape)
    print(f"{task.desc} x{weight}{', for any number of detections' * is_dynamic}")
auto_scheduler.TaskScheduler(tasks, weights).tune(
    auto_scheduler.TuningOptions(
        num_measure_trials=trials * len(tasks),
        runner=auto_scheduler.LocalRunner(repeat=3, min_repeat_ms=0),
        measure_callbacks=[auto_scheduler.RecordToFile(LOG)],
    )
)

with auto_scheduler.ApplyHistoryBest(LOG):
    with tvm.transform.PassContext(opt_level=3, config={"relay.backend.use_auto_scheduler": True}):
        executable = relay.vm.compile(mod, target="llvm", params=params)

vm = VirtualMachine(executable, tvm.cpu())
vm.set_input("main", image=image.numpy())
results = vm.run()
print(f"{results[0].shape[0]} detections")
# Mask R-CNN's random weights magnify rounding: PyTorch's own masks are 1e-3 from their float64 values.
tolerance = 5e-3 if isinstance(model, MaskRCNN) else 1e-3
for result, reference in zip(results, expected, strict=True):
    tvm.testing.assert_allclose(result.numpy(), reference.numpy(), rtol=1e-3, atol=tolerance)
