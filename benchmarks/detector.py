"""torchvision's detectors with seeded weights, set up so that they give stable detections."""

import warnings

import torch
import torchvision


def make_image(height=300, width=300, seed=1):
    return torch.rand(3, height, width, generator=torch.Generator().manual_seed(seed))


def make_detector(masks=True, **options):
    """Random weights blow up or vanish, so the batch norms are first fitted to one image."""
    torch.manual_seed(0)
    build = getattr(torchvision.models.detection, "maskrcnn_resnet50_fpn" if masks else "fasterrcnn_resnet50_fpn")
    model = build(weights=None, weights_backbone=None, **{"min_size": 300, "max_size": 500} | options)
    with torch.no_grad():
        for name, module in model.backbone.named_modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
                if name.endswith("bn3"):
                    module.weight.fill_(0.2)
        model.backbone.train()(model.eval().transform([make_image()])[0].tensors)
        model.roi_heads.box_predictor.cls_score.weight.mul_(32)
    return model.eval()


def export(model, image, path, any_size=False):
    axes = {"image": {1: "height", 2: "width"}} if any_size else None
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, ([image],), path, input_names=["image"], dynamic_axes=axes, opset_version=17, dynamo=False
        )
