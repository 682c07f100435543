"""What torch.export bakes in or loses is handled, or the model is refused."""

import json
import random
import subprocess
import zlib

import pytest
from conftest import BIN

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")
nn = torch.nn


class Around(nn.Module):
    """A small classifier, with `middle(self, features)` after its first convolution."""

    def __init__(self, middle, **parts):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)
        for name, part in parts.items():
            self.register_buffer(name, part) if torch.is_tensor(part) else setattr(self, name, part)
        self.head = nn.Linear(8, 4)
        self.middle = middle

    def forward(self, images):
        return self.head(self.middle(self, self.conv(images)).square().mean((2, 3)))


def drop_path(self, features):
    if not self.training:
        return features
    return features * features.new_empty(features.shape[0], 1, 1, 1).bernoulli_(0.5).div_(0.5)


def tied():
    first, second = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1)
    second.weight = first.weight
    return Around(lambda self, x: self.second(self.first(x).tanh()), first=first, second=second)


def with_running_mean(self, features):
    if self.training:
        with torch.no_grad():
            self.centre.mul_(0.9).add_(features.mean(), alpha=0.1)
    return features - self.centre.clone()


def in_full_precision(self, features):
    with torch.autocast("cpu", enabled=False):
        return features.softmax(1)


def writes_through_a_view(self, features):
    features = features + 1
    features.view(features.shape[0], -1)[:, :100] = 0
    return features


def reads_before_and_after_a_write(self, features):
    features = self.norm(features)
    part = features[:, :4]
    features.relu_()
    return torch.cat([part, features[:, 4:] * 2], 1)


HANDLED = {
    "the mode, with no flag": lambda: Around(drop_path),
    "dropout and BatchNorm": lambda: Around(
        lambda self, x: self.layers(x), layers=nn.Sequential(nn.BatchNorm2d(8), nn.Dropout(0.5))
    ),
    "tied weights": tied,
    "a device and a type": lambda: Around(
        lambda _, x: x + torch.arange(16, device=x.device, dtype=x.dtype) + torch.ones(1).to(x)
    ),
    "a dropped contiguous": lambda: Around(
        lambda _, x: x.contiguous().view(x.shape[0], -1).roll(1, 1).view(x.shape)
    ),
    "named arguments and scalars": lambda: Around(
        lambda _, x: torch.add(input=2 - x, other=0.5, alpha=3).clamp(max=float("inf")) / 2
    ),
    "a buffer under no_grad": lambda: Around(with_running_mean, centre=torch.zeros(())),
    "autocast turned off": lambda: Around(in_full_precision),
    "a write through a view": lambda: Around(writes_through_a_view),
    "a view that sees a write": lambda: Around(
        reads_before_and_after_a_write, norm=nn.BatchNorm2d(8)
    ),
}


@pytest.mark.parametrize("name", HANDLED)
def test_it_trains_as_in_pytorch(compare, name):
    both = compare(HANDLED[name]())
    both.check_three_steps()
    both.check_three_steps(FERRY_FUSED="0")
    if name != "dropout and BatchNorm":  # Its mask is drawn in the order of memory.
        both.check_three_steps("nhwc")


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, features):
        return features * 1

    @staticmethod
    def backward(_, gradient):
        return -gradient


def hidden_reversal():
    """Its scale starts at zero, so no gradient reaches the function at first."""
    scale = nn.Conv2d(8, 8, 1, bias=False)
    nn.init.zeros_(scale.weight)
    return Around(lambda self, x: x + self.scale(Reversed.apply(x)), scale=scale)


def with_hook():
    model = Around(lambda _, x: x)
    model.conv.weight.register_hook(lambda gradient: gradient.clamp(-1e9, 1e9))
    return model


def counts_in_python(self, features):
    self.steps += 1
    return features * self.steps


def changes_a_hidden_buffer():
    model = Around(lambda self, x: x + self.count.add_(1))
    model.register_buffer("count", torch.zeros(()), persistent=False)
    return model


REFUSED = {
    "a custom function": (lambda: Around(lambda _, x: Reversed.apply(x)), "gradient of `conv"),
    "one behind a zero": (hidden_reversal, "gradient of `conv"),
    "a hook": (with_hook, "`conv.weight` has a backward hook"),
    "Python's randomness": (
        lambda: Around(lambda _, x: x * 2 if random.random() < 1e-9 else x),
        "random choices outside PyTorch",
    ),
    "a counter in Python": (lambda: Around(counts_in_python, steps=0), "at step 2 differs"),
    "a buffer that is not saved": (changes_a_hidden_buffer, "outside its state_dict"),
    "a branch on data": (lambda: Around(lambda _, x: x if x.sum() > 0 else -x), "data-dependent"),
    "a branch on the batch size": (
        lambda: Around(lambda _, x: x if x.shape[0] < 3 else -x),
        "batch size|differs",
    ),
    "an operator off the list": (lambda: Around(lambda _, x: x.lgamma()), "calls `lgamma`"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_that_would_train_wrongly_is_refused(tmp_path, name):
    make, reason = REFUSED[name]
    with pytest.raises(ferry.InputError, match=reason) as error:
        ferry.export_model(make(), torch.zeros(2, 3, 16, 16), tmp_path / "model.ferry")
    assert error.value.hint
    assert not list(tmp_path.iterdir())


def test_exporting_leaves_the_module_and_the_random_numbers_alone(tmp_path):
    model = HANDLED["dropout and BatchNorm"]().eval()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    generator = torch.get_rng_state()
    ferry.export_model(model, torch.zeros(2, 3, 16, 16), tmp_path / "model.ferry")
    assert torch.equal(torch.get_rng_state(), generator)
    assert not model.training and model.conv.weight.grad is None
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())


def rewritten(file, change):
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    with safe_open(file, "pt") as opened:
        graphs = json.loads(opened.metadata()["ferry_graph"])
    change(graphs)
    text = json.dumps(graphs)
    checksum = zlib.crc32(b"".join([text.encode(), *(tensors[n].numpy() for n in sorted(tensors))]))
    save_file(tensors, file, {"ferry_graph": text, "ferry_graph_crc32": str(checksum)})


def first_convolution(graphs):
    return next(node for node in graphs["training"] if node["op"] == "conv2d")


def flip_last_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


DAMAGES = {
    "not an allowed operator": lambda file: rewritten(
        file, lambda graphs: first_convolution(graphs).update(op="from_file")
    ),
    "which Ferry's libtorch lacks": lambda file: rewritten(
        file, lambda graphs: first_convolution(graphs).update(op="conv3d", overload="future")
    ),
    "fails in `conv2d`": lambda file: rewritten(
        file, lambda graphs: first_convolution(graphs)["args"].update(stride=["a", None])
    ),
    "from a newer Ferry": lambda file: rewritten(file, lambda graphs: graphs.update(format=2)),
    "does not match its checksum": flip_last_bit,
    "is from torch.save": lambda file: torch.save(nn.Linear(1, 1), file),
}


@pytest.mark.parametrize("said", DAMAGES)
def test_a_wrong_file_is_named(tmp_path, said):
    file = tmp_path / "model.ferry"
    ferry.export_model(Around(lambda _, x: x), torch.zeros(2, 3, 16, 16), file)
    DAMAGES[said](file)
    words = [
        "--config",
        "mnist.yaml",
        "model.name=exported",
        f"model.file={file}",
        "data.channels=3",
    ]
    done = subprocess.run([BIN / "train", *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert said in done.stderr and str(file) in done.stderr
