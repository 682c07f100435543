"""The recipes for pretrained backbones do what their keys say."""

import numpy as np
import pytest
import yaml
from conftest import write_blobs, write_digits
from safetensors.numpy import load_file

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
VIT = "vit_tiny_patch16_224"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a few digits, and with weights of two backbones as `torch.save` writes them."""
    folder = tmp_path_factory.mktemp("saved")
    write_digits(folder / "digits", 60)
    torch.manual_seed(0)
    for name, options in ((VIT, {"img_size": 32}), ("convnext_tiny", {"ls_init_value": 0.5})):
        torch.save(
            timm.create_model(name, num_classes=10, **options).state_dict(), folder / f"{name}.pth"
        )
    return folder


@pytest.fixture
def tune(train, saved):
    def run(name, *words, **options):
        data = [f"data.root={saved / 'digits'}", "data.image_size=32", "data.batch_size=8"]
        weights = f"model.weights={saved / name}.pth"
        return train(*data, weights, *words, config="convnext.yaml", **options)

    return run


def changes(train, saved, run):
    before = torch.load(saved / f"{VIT}.pth")
    after = load_file(train.folder / run / "model.safetensors")
    return {name: after[name] - tensor.numpy() for name, tensor in before.items()}


def test_rates_fall_with_depth(train, tune, saved):
    words = ["train.max_steps=1", "schedule.warmup_epochs=0", "optimizer.weight_decay=0"]
    words += [
        "optimizer.lr=0.01",
        "optimizer.layer_decay=0.75",
        "optimizer.lr_factors=[blocks.3=2]",
    ]
    tune(VIT, *words, "model.drop_path=0", "device=cpu", "run.dir=run")
    # AdamW's first step moves each weight by its rate.
    moved = {name: np.abs(change).max() for name, change in changes(train, saved, "run").items()}
    factors = {"head.weight": 5, "norm.weight": 1, "blocks.11.mlp.fc2.bias": 0.75}
    factors |= {"blocks.3.attn.qkv.weight": 2 * 0.75**9, "blocks.0.norm1.weight": 0.75**12}
    factors |= {"pos_embed": 0.75**13, "patch_embed.proj.weight": 0.75**13}
    for name, factor in factors.items():
        assert moved[name] == pytest.approx(0.01 * factor, rel=0.01), name


def test_embeddings_and_listed_layers_do_not_decay(train, tune, saved):
    words = ["train.max_steps=1", "optimizer.no_decay=[blocks.2]", "device=cpu"]
    for decay in (0, 50):
        tune(VIT, *words, f"optimizer.weight_decay={decay}", f"run.dir={decay}")
    plain, decayed = changes(train, saved, "0"), changes(train, saved, "50")
    differing = {name for name in plain if not np.array_equal(plain[name], decayed[name])}
    matrices = {name for name in plain if plain[name].ndim in (2, 4)}
    assert differing == {name for name in matrices if not name.startswith("blocks.2.")}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        (VIT, "model.checkpointing=true"),
        ("convnext_tiny", "seed=1"),
        (VIT, "model.linear_probe=true"),
    ],
)
def test_a_run_resumes_exactly(train, tune, name, key, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    words = [name, key, "train.epochs=2", "train.deterministic=true", f"device={device}"]
    tune(*words, "run.dir=whole")
    tune(*words, "run.dir=cut", "train.max_steps=8")
    tune(*words, "run.dir=cut", "--resume")
    assert train.weights("cut") == train.weights("whole")


@pytest.mark.parametrize("key", ["model.checkpointing=true", "model.linear_probe=true"])
def test_two_ranks_train_as_one_does(train, tune, saved, key):
    words = [VIT, key, "model.drop_path=0", "train.epochs=2", "optimizer.name=sgd", "device=cpu"]
    tune(*words, "optimizer.lr=0.01", "run.dir=one")
    tune(*words, "optimizer.lr=0.01", "data.batch_size=4", "run.dir=two", "--nproc", 2)
    one, two = changes(train, saved, "one"), changes(train, saved, "two")
    assert np.abs(one["head.weight"]).max() > 1e-3
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-5, err_msg=name)


def test_a_probe_learns_what_a_frozen_model_does(train, tune, saved):
    words = [VIT, "optimizer.lr=0.002", "train.epochs=3", "data.batch_size=40", "device=cpu"]
    # Each step then has all the training images, in whatever order.
    words += [
        "data.val_fraction=0.33",
        "augment.crop=center",
        "augment.flip=0",
        "model.drop_path=0",
    ]
    assert "of 1 batches" in tune(*words, "model.linear_probe=true", "run.dir=probe").stderr
    tune(*words, "model.freeze=[cls_token,pos_embed,patch_embed,blocks,norm]", "run.dir=frozen")
    probe, frozen = changes(train, saved, "probe"), changes(train, saved, "frozen")
    assert {name for name in probe if probe[name].any()} == {"head.weight", "head.bias"}
    np.testing.assert_allclose(probe["head.weight"], frozen["head.weight"], atol=2e-4)
    losses = [train.metrics(run)[-1]["val_loss"] for run in ("probe", "frozen")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert "Worst predictions" in (train.folder / "probe/report.html").read_text()


def test_a_runs_folder_gives_its_model_size_and_normalisation(train, tune, saved):
    tune(VIT, "data.mean=[0.3]", "data.image_size=[32,48]", "train.max_steps=1", "run.dir=first")
    words = [f"data.root={saved / 'digits'}", "model.weights=first", "train.max_steps=1"]
    train(*words, "run.dir=second", config="convnext.yaml")
    config = yaml.safe_load((train.folder / "second/config.yaml").read_text())
    assert config["model"]["name"] == VIT
    assert (config["data"]["mean"], config["data"]["image_size"]) == ([0.3], [32, 48])


def test_masks_get_a_unet_on_the_backbone(train, saved, tmp_path):
    write_blobs(tmp_path / "data", 12)
    words = ["data.root=data", "data.batch_size=4", "train.max_steps=1", "model.name=auto"]
    log = train(*words, f"model.weights={saved}/convnext_tiny.pth", config="unet.yaml").stderr
    assert "model      unet_convnext_tiny" in log
    log = train(*words, f"model.weights={saved / VIT}.pth", config="unet.yaml", code=2).stderr
    assert "choose weights of a ConvNeXt or a ResNet" in log


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("model.name=auto", "needs `model.weights`"),
        ("model.linear_probe=true", "with `model.weights`"),
        ("model.checkpointing=true", "is for ConvNeXt and ViT"),
        ("model.drop_path=0.1", "has no stochastic depth"),
        ("optimizer.layer_decay=0.8", "is not for the model small_cnn"),
        ("optimizer.no_decay=[nothing]", "is no layer"),
        ("model.name=convnext_tiny", "at least 32 pixels"),
    ],
)
def test_a_key_that_cannot_work_is_refused(train, small, key, said):
    assert said in train(*small, key, code=2).stderr
