"""ferry.Loader under torchrun, Lightning, Keras, JAX and TensorFlow."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")

RANK_SCRIPT = """
import json, sys, torch.distributed, ferry
loaders = [ferry.Loader(sys.argv[1], *how, device="cpu") for how in [(4, True), (5, False)]]
torch.distributed.init_process_group("gloo")
seen = [[label for _, labels in loader for label in labels.tolist()] for loader in loaders]
with open(f"rank{torch.distributed.get_rank()}.json", "w") as file:
    json.dump(seen, file)
torch.distributed.destroy_process_group()
"""


def test_two_torchrun_ranks_see_each_sample_once(numbered):
    Path("rank.py").write_text(RANK_SCRIPT)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run(
        [*launch, "--local-addr=127.0.0.1", "rank.py", numbered], check=True, timeout=300
    )
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    assert len(first[0]) == len(second[0])
    for split in range(2):
        assert sorted(first[split] + second[split]) == list(range(48))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("stop", [8, 12])
def test_lightning_resumes_in_mid_epoch(numbered, stop):
    lightning = pytest.importorskip("pytorch_lightning")

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.layer, self.seen = torch.nn.Linear(64, 48), []

        def training_step(self, batch, _):
            self.seen += batch[1].tolist()
            return torch.nn.functional.cross_entropy(self.layer(batch[0].flatten(1)), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)

    def fit(checkpoint=None):
        model = Recorder()
        saver = lightning.callbacks.ModelCheckpoint(
            "saved", "{step}", every_n_train_steps=4, save_top_k=-1
        )
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=saver,
            logger=False,
            enable_progress_bar=False,
        )
        trainer.fit(model, ferry.Loader(numbered, 8, device="cpu"), ckpt_path=checkpoint)
        return model

    unbroken = fit()
    resumed = fit(f"saved/step={stop}.ckpt")
    assert len(unbroken.seen) == 3 * 48 and unbroken.seen[:48] != unbroken.seen[48:96]
    assert resumed.seen == unbroken.seen[8 * stop :]
    assert torch.equal(resumed.layer.weight, unbroken.layer.weight)


def test_keras_trains_from_it(photos):
    os.environ["KERAS_BACKEND"] = "jax" if importlib.util.find_spec("jax") else "torch"
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    loader = ferry.Loader(photos, 10, image_size=16, framework="numpy")
    model = keras.Sequential(
        [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
    )
    model.compile(
        keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    batches = (batch for _ in range(6) for batch in loader)
    result = model.fit(batches, epochs=5, steps_per_epoch=len(loader), shuffle=False, verbose=0)
    assert result.history["accuracy"][-1] == 1


@pytest.mark.parametrize("name", ["jax.dlpack", "tensorflow"])
def test_jax_and_tensorflow_take_its_arrays(photos, name):
    library = pytest.importorskip(name)
    images, _ = next(iter(ferry.Loader(photos, 4, image_size=16, framework="dlpack")))
    if name == "tensorflow":
        taken = library.experimental.dlpack.from_dlpack(images.__dlpack__())
    else:
        taken = library.from_dlpack(images)
    assert np.array_equal(np.asarray(taken), np.from_dlpack(images))
