"""`ferry keys`, and the help that leads to it."""

import re

from conftest import ROOT
from programs import ferry


def keys_in(text):
    return {
        key: (value, meaning)
        for key, value, meaning in re.findall(r"^(\S+) = (.*)\n +(.*)", text, re.M)
    }


def test_every_key_has_a_meaning_and_a_default(train):
    keys = keys_in(ferry(train, "keys").stdout)
    assert keys["data.batch_size"][0] == "64" and "loss.huber_delta" in keys
    assert all(
        len(meaning) > 5 and not meaning.startswith("Choices") for _, meaning in keys.values()
    )
    documented = re.findall(
        r"^\| (`[a-z]+\.[^|]*)\|", "".join(p.read_text() for p in ROOT.glob("docs/*.md")), re.M
    )
    assert set(keys) - set(re.findall(r"`(.+?)`", " ".join(documented))) == {
        "task",
        "seed",
        "device",
    }


def test_keys_can_be_searched_and_show_a_configs_values(train):
    keys = keys_in(ferry(train, "keys", "learning rate", "--config", "finetune.yaml").stdout)
    assert float(keys["optimizer.lr"][0]) == 0.0002 and "data.root" not in keys
    assert "no key is about" in ferry(train, "keys", "zebra", code=2).stderr


def test_the_help_of_train_leads_to_configs_models_and_keys(train):
    text = train("--help").stdout
    assert all(file.name in text for file in ROOT.glob("configs/*.yaml"))
    assert "convnext_tiny" in text and "ferry keys" in text
