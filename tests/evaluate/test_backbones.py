"""`model.name=auto` computes what timm and transformers do, from the files that they save."""

import json
import os

import pytest
import yaml

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
onnxruntime = pytest.importorskip("onnxruntime")
safetensors = pytest.importorskip("safetensors.torch")
hub = pytest.importorskip("huggingface_hub")
torch.set_num_threads(1)


@pytest.fixture
def adopt(ferry, photos, tmp_path):
    """Runs Ferry on the weights without changing them, and returns its config and its log."""

    def run(weights, *overrides, status=0, **variables):
        words = ["train", "--config", "convnext.yaml", f"model.weights={weights}", "device=cpu"]
        words += [f"data.root={photos}", "data.batch_size=4", "train.max_steps=1"]
        words += ["model.linear_probe=true", "optimizer.lr=0", f"run.dir={tmp_path / 'run'}"]
        log = ferry(*words, *overrides, status=status, **variables).stderr
        return (None if status else yaml.safe_load((tmp_path / "run/config.yaml").read_text())), log

    return run


@pytest.fixture
def assert_computes(ferry, tmp_path):
    """Compares the run's ONNX file with `features`, put through the run's own last layer."""

    def check(features, tolerance=1e-3):
        ferry("export", tmp_path / "run", "--onnx", tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        images = torch.randn(3, *session.get_inputs()[0].shape[1:])
        saved = safetensors.load_file(tmp_path / "run/model.safetensors")
        weight, bias = (
            next(t for name, t in saved.items() if name.endswith(kind) and len(t) == 3)
            for kind in ("weight", "bias")
        )
        with torch.no_grad():
            expected = torch.nn.functional.linear(features(images).flatten(1), weight, bias)
        logits = torch.from_numpy(session.run(None, {"images": images.numpy()})[0])
        error = (logits - expected).abs().max() / (expected - expected.mean(0)).abs().max()
        print(f"relative error {error:.1e}")
        assert error < tolerance

    return check


def enliven(model):
    """New layer scales and statistics are so plain that a wrong one would not show."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if tensor.dim() == 1:
                tensor.uniform_(*((-0.2, 0.2) if name.endswith("bias") else (0.5, 1)))
            elif tensor.dim() == 3:
                tensor.normal_(0, 0.5)
            else:
                tensor.normal_(0, tensor[0].numel() ** -0.5)
        norms = [part for part in model.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
        if norms:
            model.train()(torch.randn(8, 3, 64, 64))
    return model.eval()


def pooled_by(model):
    return lambda images: model.forward_head(model.forward_features(images), pre_logits=True)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("convnext_small", [64, 64]),
        ("convnext_base", [64, 64]),
        ("vit_tiny_patch16_224", [48, 80]),
        ("vit_small_patch16_224", [64, 64]),
        ("vit_base_patch14_dinov2", [56, 56]),
        ("vit_small_patch14_reg4_dinov2", [70, 42]),
        ("mobilenetv3_small_100", [64, 64]),
        ("efficientnet_b1", [64, 64]),
        ("tf_efficientnet_b0", [67, 64]),
    ],
)
def test_a_folder_that_timm_saved(adopt, assert_computes, tmp_path, name, size):
    model = enliven(timm.create_model(name, num_classes=5))
    timm.models._hub.save_for_hf(model, tmp_path / "saved", safe_serialization=True)
    config, _ = adopt(tmp_path / "saved", f"data.image_size={size}")
    assert config["model"]["name"] == name
    assert config["data"]["mean"] == pytest.approx(model.pretrained_cfg["mean"])
    sized = {"img_size": tuple(size)} if name.startswith("vit") else {}
    if sized:
        model.set_input_size(**sized)
    assert_computes(pooled_by(model))
    if "efficientnet" not in name:  # Which keeps torchvision's keys.
        saved = safetensors.load_file(tmp_path / "run/model.safetensors")
        timm.create_model(name, num_classes=3, **sized).load_state_dict(saved, strict=True)


SMALL_VIT = {"hidden_size": 384, "num_attention_heads": 6, "layer_norm_eps": 1e-6}
B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280, "image_size": 224}


@pytest.mark.parametrize(
    ("family", "options", "name"),
    [
        ("convnext", {"layer_norm_eps": 1e-6}, "convnext_tiny"),
        ("vit", SMALL_VIT | {"intermediate_size": 1536, "image_size": 64}, "vit_small_patch16_224"),
        ("dinov2", SMALL_VIT | {"image_size": 56}, "vit_small_patch14_dinov2"),
        (
            "dinov2_with_registers",
            SMALL_VIT | {"image_size": 56, "patch_size": 14},
            "vit_small_patch14_reg4_dinov2",
        ),
        ("efficientnet", B0, "tf_efficientnet_b0"),
    ],
)
def test_a_folder_that_transformers_saved(adopt, assert_computes, tmp_path, family, options, name):
    config = transformers.AutoConfig.for_model(family, **options)
    model = enliven(transformers.AutoModelForImageClassification.from_config(config))
    model.save_pretrained(tmp_path / "saved")
    config, _ = adopt(tmp_path / "saved", f"data.image_size={56 if 'dino' in family else 64}")
    assert config["model"]["name"] == name
    if "vit" in name:
        assert_computes(lambda images: model.base_model(images).last_hidden_state[:, 0])
    else:
        assert_computes(lambda images: model.base_model(images).pooler_output)


def test_dinov2_as_its_authors_saved_it(adopt, assert_computes, tmp_path):
    model = enliven(timm.create_model("vit_small_patch14_reg4_dinov2", img_size=56))
    saved = model.state_dict()
    position = torch.randn(1, 1, 384)
    saved["cls_token"] = saved["cls_token"] - position
    saved["pos_embed"] = torch.cat([position, saved["pos_embed"]], 1)
    saved |= {"register_tokens": saved.pop("reg_token"), "mask_token": torch.zeros(1, 384)}
    torch.save(saved, tmp_path / "dinov2.pth")
    adopt(tmp_path / "dinov2.pth", "data.image_size=56")
    assert_computes(pooled_by(model))


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"architecture": "swin_tiny_patch4_window7_224"}, "a swin_tiny_patch4_window7_224, which"),
        ({"architecture": "tf_mobilenetv3_small_100"}, "a tf_mobilenetv3_small_100, which"),
        ({"model_type": "swin"}, "a kind of swin"),
        ({"model_type": "vit", "hidden_act": "gelu_new"}, 'a vit with hidden_act="gelu_new"'),
        ({"model_type": "vit", "num_attention_heads": 8}, "num_attention_heads=8"),
        ({"architecture": "resnet18", "pretrained_cfg": {"std": "wide"}}, "cannot understand"),
        ({"architecture": "resnet18", "pretrained_cfg": {"crop_pct": 0}}, "out of range"),
        ({}, "does not recognise"),
    ],
)
def test_an_architecture_that_ferry_lacks_is_named(adopt, tmp_path, config, named):
    (tmp_path / "saved").mkdir()
    safetensors.save_file({"a.weight": torch.ones(2, 2)}, tmp_path / "saved/model.safetensors")
    (tmp_path / "saved/config.json").write_text(json.dumps(config))
    assert named in adopt(tmp_path / "saved", status=2)[1]


@pytest.mark.parametrize(
    ("source", "name", "mean", "crop"),
    [
        ("timm/convnext_tiny.fb_in22k", "convnext_tiny", 0.485, 0.875),
        ("timm/vit_small_patch14_dinov2.lvd142m", "vit_small_patch14_dinov2", 0.485, 1),
        ("timm/mobilenetv3_large_100.ra_in1k", "mobilenetv3_large_100", 0.485, 0.875),
        ("timm/efficientnet_b0.ra_in1k", "efficientnet_b0", 0.485, 0.875),
        ("facebook/dinov2-small", "vit_small_patch14_dinov2", 0.485, 0.875),
        ("google/vit-base-patch16-224", "vit_base_patch16_224", 0.5, 1),
        ("microsoft/resnet-50", "resnet50", 0.485, 0.875),
    ],
)
def test_weights_from_the_hub(adopt, assert_computes, source, name, mean, crop):
    try:
        hub.hf_hub_download(source, "model.safetensors")
    except Exception as failure:  # The client has a class for each way to be offline.
        pytest.skip(f"cannot download {source}: {failure}")
    online = {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": hub.constants.HF_HUB_CACHE}
    online["no_proxy"] = os.environ.get("no_proxy", "")
    # DINOv2's own size would take minutes.
    words = ["augment.crop=random_resized", "data.val_fraction=0"]
    words += ["data.image_size=112"] if "dinov2" in source else []
    config, log = adopt(source, *words, **online)
    data = config["data"]
    assert (config["model"]["name"], data["mean"][0], data["center_crop"]) == (name, mean, crop)
    assert data["image_size"] == (112 if "dinov2" in source else 224)
    assert "licence    apache-2.0" in log
    if source.startswith("timm/"):
        sized = {"img_size": 112} if "dinov2" in source else {}
        assert_computes(pooled_by(timm.create_model(f"hf-hub:{source}", True, **sized).eval()))
        return
    model = transformers.AutoModel.from_pretrained(source).eval()
    if "dinov2" in source:
        # transformers resamples the positions without antialiasing, and timm with it.
        twin = timm.create_model("hf-hub:timm/vit_small_patch14_dinov2.lvd142m", True, img_size=112)
        assert_computes(pooled_by(twin.eval()))
    elif "vit" in source:
        # These weights are timm's, and transformers gives their LayerNorms a smaller epsilon.
        for part in model.modules():
            part.eps = 1e-6
        assert_computes(lambda images: model(images).last_hidden_state[:, 0])
    else:
        assert_computes(lambda images: model(images).pooler_output)
