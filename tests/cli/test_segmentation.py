"""Segmentation from the command line."""

from conftest import write_blobs


def test_a_binary_set_is_learnt_and_judged_by_dice(train):
    root = write_blobs(train.folder / "data", 40)
    said = train(f"data.root={root}", "train.epochs=8", "run.dir=run", config="unet.yaml").stderr
    summary = train.summary("run")
    assert len(summary["classes"]) == 2
    assert summary["val_dice"] > 0.85
    best = max(train.metrics("run"), key=lambda epoch: epoch["val_dice"])
    assert summary["best_epoch"] == best["epoch"]
    assert "masks " in said


def test_without_data_it_trains_on_scenes_of_digits(train):
    words = ["train.max_steps=2", "loss.balance=true", "data.val_fraction=0", "run.dir=run"]
    train(*words, config="unet.yaml")
    assert len(train.summary("run")["classes"]) == 11


def test_a_missing_mask_is_named(train):
    root = write_blobs(train.folder / "data", 10)
    (root / "masks/3.png").unlink()
    assert "3.png" in train(f"data.root={root}", config="unet.yaml", code=2).stderr
