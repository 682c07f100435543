"""Models of four libraries train in Ferry as in PyTorch. FERRY_WHOLE_ZOO=1 runs them all."""

import os
import shutil

import pytest
from conftest import eager_steps

torch = pytest.importorskip("torch")


def from_timm(name, **options):
    return lambda: pytest.importorskip("timm").create_model(name, num_classes=7, **options)


def from_torchvision(name, **options):
    return lambda: pytest.importorskip("torchvision.models").get_model(
        name, num_classes=7, **options
    )


def from_smp(name, encoder):
    def make():
        library = pytest.importorskip("segmentation_models_pytorch")
        return getattr(library, name)(encoder, encoder_weights=None, classes=7)

    return make


def from_transformers(name, **options):
    def make():
        library = pytest.importorskip("transformers")
        config = getattr(library, f"{name}Config")(num_labels=7, **options)
        return getattr(library, f"{name}ForImageClassification")(config)

    return make


SMALL_VIT = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64}
# Each has the least fraction of its operators that must be fused.
ALWAYS = {
    "resnet18": (from_timm("resnet18"), 1),
    "convnext": (from_timm("convnext_tiny", depths=(1, 2, 1, 1), drop_path_rate=0.3), 0.7),
    "dinov2": (from_timm("vit_small_patch14_dinov2", img_size=64, depth=3), 0.9),
    "swin": (
        from_timm("swin_tiny_patch4_window7_224", img_size=64, window_size=4, depths=(2, 2, 1, 1)),
        0.4,
    ),
    "mobilenet_v3": (from_torchvision("mobilenet_v3_small"), 0.95),
    "hf_vit": (from_transformers("ViT", intermediate_size=128, **SMALL_VIT), 0.7),
}
OTHERS = {
    "regnety": (from_timm("regnety_004"), 0.95),
    "efficientnet": (from_timm("efficientnet_b0", drop_path_rate=0.2), 0.8),
    "convnextv2": (from_timm("convnextv2_atto"), 0.3),
    "mixer": (from_timm("mixer_s16_224", img_size=64), 0.7),
    "nfnet": (from_timm("nf_regnet_b0"), 0.1),
    "maxvit": (from_timm("maxvit_pico_rw_256", img_size=64), 0.5),
    "mobilevit": (from_timm("mobilevit_xxs"), 0.8),
    "resnest": (from_timm("resnest14d"), 0.7),
    "densenet": (from_torchvision("densenet121"), 0.8),
    "shufflenet": (from_torchvision("shufflenet_v2_x0_5"), 0.8),
    "squeezenet": (from_torchvision("squeezenet1_1"), 0.3),
    "tv_swin": (from_torchvision("swin_t"), 0.2),
    "lraspp": (from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None), 0.9),
    "unet": (from_smp("Unet", "resnet18"), 0.9),
    "deeplabv3plus": (from_smp("DeepLabV3Plus", "resnet34"), 0.9),
    "fpn": (from_smp("FPN", "mobilenet_v2"), 0.6),
    "segformer": (from_smp("Segformer", "mit_b0"), 0.4),
    "hf_convnext": (
        from_transformers("ConvNext", depths=[1, 1, 2, 1], hidden_sizes=[16, 32, 48, 64]),
        0.8,
    ),
    "hf_dinov2": (from_transformers("Dinov2", patch_size=16, **SMALL_VIT), 0.7),
    "hf_resnet": (from_transformers("ResNet", depths=[1, 1, 1, 1]), 0.95),
}
ZOO = ALWAYS | (OTHERS if os.environ.get("FERRY_WHOLE_ZOO") else {})


@pytest.mark.parametrize("name", ZOO)
def test_outputs_gradients_and_buffers_match_over_three_steps(compare, name):
    make, least_fused = ZOO[name]
    torch.manual_seed(0)
    both = compare(make(), 64)
    both.check_three_steps()
    assert both.fused_share() >= least_fused
    both.check_channels_last_and_onnx()


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")
@pytest.mark.parametrize("name", ["resnet18", "convnext", "dinov2", "swin", "hf_vit"])
def test_the_fused_kernels_follow_pytorch_in_fp16(compare, name):
    torch.manual_seed(0)
    both = compare(ZOO[name][0](), 64)
    expected = eager_steps(both.model, both.images.cuda(), both.slopes.cuda())
    found = both.in_ferry("cuda", "nhwc", "f16")
    for key in ("evaluation", "0/output"):
        assert (found[key] - expected[key]).norm() <= 0.03 * expected[key].norm(), key
    keys = [f"0/{name}" for name, _ in both.model.named_parameters() if f"0/{name}" in expected]
    gradients = [torch.cat([side[key].flatten() for key in keys]) for side in (found, expected)]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.97
