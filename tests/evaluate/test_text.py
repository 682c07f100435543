"""BERT and DistilBERT from tables of texts, beside transformers and ONNX Runtime."""

import csv
import html
import json
import os
import random
import re

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
onnxruntime = pytest.importorskip("onnxruntime")
numpy = pytest.importorskip("numpy")
hub = pytest.importorskip("huggingface_hub")
torch.set_num_threads(1)

FILLERS = ["the", "film", "is", "a", "very", "café", "猫", ",", '"', "<", "b", ">"]
CLASSIFIER = transformers.AutoModelForSequenceClassification


def make_model(folder, family="bert", dropout=0.1, heads=2, width=32):
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "cafe", *FILLERS]
    sizes = {"vocab_size": len(words), "max_position_embeddings": 128, "initializer_range": 0.1}
    sizes |= {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": heads}
    if family == "bert":
        rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
        config = transformers.BertConfig(intermediate_size=64, **sizes, **rates)
    else:
        rates = {"dropout": dropout, "attention_dropout": dropout, "seq_classif_dropout": dropout}
        config = transformers.DistilBertConfig(hidden_dim=64, **sizes, **rates)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words) + "\n", "utf-8")
    return folder


def make_rows(count, longest=14):
    chance = random.Random(count)
    rows = []
    for number in range(count):
        words = chance.choices(FILLERS, k=chance.randint(4, longest))
        words.insert(chance.randint(0, 4), ["bad", "good"][number % 2])
        rows.append({"text": " ".join(words), "label": ["no", "yes"][number % 2]})
    return rows


def write_csv(file, rows, encoding="utf-8", **dialect):
    with file.open("w", encoding=encoding, newline="") as out:
        writer = csv.DictWriter(out, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return file


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "data").mkdir()
    return write_csv(tmp_path / "data/reviews.csv", make_rows(200))


@pytest.fixture
def train(ferry, bert, table, tmp_path):
    def run(name, *words, **options):
        settings = [f"model.weights={bert}", f"data.root={table}", "device=cpu", "train.epochs=2"]
        settings += ["data.batch_size=8", "optimizer.lr=0.002", f"run.dir={tmp_path / name}"]
        return ferry("train", "--config", "bert.yaml", *settings, *words, **options).stderr

    return run


def weights(run):
    return (run / "model.safetensors").read_bytes()


def assert_matches_transformers(ferry, run, table, columns, out):
    """Returns transformers' logits for the table."""
    model, problems = CLASSIFIER.from_pretrained(run, output_loading_info=True)
    assert not any(problems.values())
    texts = [[row[column] for row in read_csv(table)] for column in columns]
    inputs = transformers.AutoTokenizer.from_pretrained(run)(
        *texts, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        logits = model(**inputs).logits
    ferry("predict", run, table, "--out", out, "device=cpu")
    rows = read_csv(out / "predictions.csv")
    if model.config.problem_type == "single_label_classification":
        best = logits.softmax(1).max(1)
        assert [row["prediction"] for row in rows] == [
            model.config.id2label[n] for n in best.indices.tolist()
        ]
        assert [float(row["probability"]) for row in rows] == pytest.approx(best.values, abs=1e-4)
    ferry("export", run, "--onnx", out / "model.onnx")
    session = onnxruntime.InferenceSession(out / "model.onnx")
    (exported,) = session.run(
        None, {one.name: inputs[one.name].numpy() for one in session.get_inputs()}
    )
    torch.testing.assert_close(torch.from_numpy(exported), logits, atol=1e-4, rtol=1e-4)
    return logits


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_it_learns_and_computes_what_transformers_does(ferry, train, table, tmp_path, family):
    train("run", f"model.weights={make_model(tmp_path / 'model', family)}", "train.epochs=5")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["val_accuracy"] > 0.9
    assert_matches_transformers(ferry, tmp_path / "run", table, ["text"], tmp_path / "out")
    measured = json.loads(ferry("eval", tmp_path / "run", "--json").stdout)
    assert measured["val_loss"] == pytest.approx(summary["val_loss"], rel=1e-4)
    report = (tmp_path / "run/report.html").read_text()
    shown = re.findall(r"<blockquote[^>]*>(.*?)</blockquote>", report)
    assert shown and "<" not in "".join(shown)
    assert set(map(html.unescape, shown)) <= {row["text"] for row in read_csv(table)}


@pytest.mark.parametrize(
    "source", ["google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased"]
)
def test_weights_from_the_hub(ferry, train, tmp_path, source):
    try:
        for name in (
            "model.safetensors",
            "config.json",
            "vocab.txt",
            "tokenizer.json",
            "tokenizer_config.json",
        ):
            hub.hf_hub_download(source, name)
    except Exception as failure:  # The client has a class for each way to be offline.
        pytest.skip(f"cannot download {source}: {failure}")
    online = {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": hub.constants.HF_HUB_CACHE}
    online["no_proxy"] = os.environ.get("no_proxy", "")
    few = write_csv(tmp_path / "data/few.csv", make_rows(12))
    train(
        "run",
        f"model.weights={source}",
        f"data.root={few}",
        "optimizer.lr=0",
        "train.max_steps=1",
        **online,
    )
    assert_matches_transformers(ferry, tmp_path / "run", few, ["text"], tmp_path / "out")
    saved = transformers.AutoModel.from_pretrained(tmp_path / "run").state_dict()
    torch.testing.assert_close(saved, transformers.AutoModel.from_pretrained(source).state_dict())


def test_a_step_has_the_gradients_of_transformers(train, tmp_path):
    rows = make_rows(8)
    words = [f"model.weights={make_model(tmp_path / 'model', dropout=0)}", "data.val_fraction=0"]
    words += [f"data.root={write_csv(tmp_path / 'data/one.csv', rows)}", "train.epochs=1"]
    words += ["optimizer.name=sgd", "optimizer.weight_decay=0", "optimizer.clip_norm=0"]
    words += ["schedule.name=constant", "schedule.warmup_epochs=0"]
    train("before", *words, "optimizer.lr=0")
    train("after", *words, "optimizer.lr=1")
    model = CLASSIFIER.from_pretrained(tmp_path / "before")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "before")
    inputs = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    model(**inputs, labels=torch.arange(8) % 2).loss.backward()
    expected = {name: (weight - weight.grad).detach() for name, weight in model.named_parameters()}
    after = CLASSIFIER.from_pretrained(tmp_path / "after").state_dict()
    torch.testing.assert_close(after, expected, atol=1e-5, rtol=1e-4)


def test_pairs(ferry, train, tmp_path):
    rows = make_rows(64)
    pairs = [
        {"premise": one["text"], "hypothesis": other["text"], "label": other["label"]}
        for one, other in zip(rows, rows[3:], strict=False)
    ]
    file = write_csv(tmp_path / "data/pairs.csv", pairs)
    train("run", f"data.root={file}")
    assert_matches_transformers(
        ferry, tmp_path / "run", file, ["premise", "hypothesis"], tmp_path / "out"
    )


@pytest.mark.parametrize(
    ("task", "labels", "metric", "least"),
    [
        ("multilabel", {"no": "sad|short", "yes": "glad|short"}, "val_map", 0.9),
        ("regression", {"no": "1.5", "yes": "4"}, "val_r2", 0.7),
    ],
)
def test_other_tasks(ferry, train, tmp_path, task, labels, metric, least):
    rows = [row | {"label": labels[row["label"]]} for row in make_rows(200)]
    file = write_csv(tmp_path / "data/other.csv", rows)
    train("run", f"data.root={file}", f"task={task}", "train.epochs=6")
    assert json.loads((tmp_path / "run/summary.json").read_text())[metric] > least
    ferry("predict", tmp_path / "run", file, "--out", tmp_path / "out")
    predicted = read_csv(tmp_path / "out/predictions.csv")
    assert [row["text"] for row in predicted] == [row["text"] for row in rows]


def test_each_way_to_save_a_table_gives_the_same_weights(train, tmp_path):
    rows = make_rows(200)
    data = tmp_path / "data"
    write_csv(data / "excel.csv", rows, "utf-8-sig", delimiter=";", quoting=csv.QUOTE_ALL)
    write_csv(data / "unicode.tsv", rows, "utf-16", delimiter="\t")
    write_csv(data / "pandas.csv", [{"": n} | row for n, row in enumerate(rows)])
    (data / "glue.tsv").write_text(
        "sentence\tlabel\n" + "".join(f"{row['text']}\t{row['label']}\n" for row in rows), "utf-8"
    )
    write_csv(data / "nfd.csv", [r | {"text": r["text"].replace("é", "e\u0301")} for r in rows])
    plain = write_csv(data / "titled.csv", rows)
    plain.write_bytes(b"Reviews of 2026,\r\n,\r\n# Exported on Monday\r\n" + plain.read_bytes())
    (data / "lines.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + "\n")
    train("clean", "train.max_steps=5")
    for file in sorted(data.iterdir()):
        train(file.name, f"data.root={file}", "train.max_steps=5")
        assert weights(tmp_path / file.name) == weights(tmp_path / "clean"), file.name


def test_texts_above_one_that_looks_like_a_header_are_no_title(ferry, train, tmp_path):
    train("run", "train.max_steps=1")
    file = tmp_path / "new.csv"
    file.write_text("text\na good film\na bad film\nfirst, class\nthe last film\n")
    said = ferry("predict", tmp_path / "run", file, "--out", tmp_path / "out", status=2)
    assert "new.csv:4" in said.stderr


def test_a_resumed_run_equals_an_unbroken_one(train, tmp_path):
    train("unbroken")
    train("broken", "train.max_steps=27")
    train("broken", "--resume")
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")


def test_empty_texts_get_a_warning_and_an_empty_column_an_error(train, tmp_path):
    rows = make_rows(200)
    rows[3]["text"] = rows[9]["text"] = ""
    file = write_csv(tmp_path / "data/gaps.csv", rows)
    log = train("some", f"data.root={file}", "train.max_steps=1")
    assert "gaps.csv:5 has no text, and is used as it is. Rows with no text: 2" in log
    write_csv(file, [row | {"text": ""} for row in rows])
    assert "gaps.csv has no text in `text`" in train("all", f"data.root={file}", status=2)


def test_it_says_how_many_texts_were_cut(train):
    log = train("run", "data.max_tokens=12", "data.val_fraction=0", "train.max_steps=1")
    cut = sum(len(row["text"].split()) > 10 for row in make_rows(200))
    assert f"{cut} of 200 texts were cut at data.max_tokens=12" in log


def test_a_sweep_finds_a_wrong_label(ferry, bert, tmp_path):
    rows = make_rows(200)
    rows[50]["label"] = "yes"
    (tmp_path / "data").mkdir()
    words = [f"model.weights={bert}", f"data.root={write_csv(tmp_path / 'data/all.csv', rows)}"]
    words += ["device=cpu", "data.batch_size=8", "optimizer.lr=0.002", "train.epochs=6"]
    ferry("sweep", "--config", "bert.yaml", *words, "--folds", "3", "--out", tmp_path / "sweep")
    first = read_csv(tmp_path / "sweep/wrong_labels.csv")[0]
    assert (first["file"].rsplit(":")[-1], first["text"]) == ("52", rows[50]["text"])
    ferry(
        "embed",
        tmp_path / "sweep/setting1-fold0",
        tmp_path / "data/all.csv",
        "--out",
        tmp_path / "e",
    )
    assert numpy.load(tmp_path / "e/embeddings.npy").shape == (200, 32)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("config.json", '{"model_type": "roberta"}', "`roberta`"),
        ("tokenizer.json", '{"model": {"type": "BPE"}}', "its tokenizer is a `BPE`"),
        ("tokenizer_config.json", '{"tokenizer_class": "BertJapaneseTokenizer"}', "BertJapanese"),
        ("vocab.txt", "a\nb\n", r"\[CLS\]|\[UNK\]"),
    ],
)
def test_other_models_and_tokenizers_are_refused_by_name(train, tmp_path, name, content, said):
    (make_model(tmp_path / "model") / name).write_text(content)
    assert re.search(said, train("run", f"model.weights={tmp_path / 'model'}", status=2))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", "text,label\n", "has only a header"),
        ("a.csv", "text,label\ngood film,yes\nbad film,\nfilm,no\n", "a.csv:3"),
        ("a.csv", "one,two,label\na b,c d,x\ne f,g h,y\n", "data.text_columns"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "a.jsonl:2"),
        ("a.xlsx", "PK", "CSV UTF-8"),
    ],
)
def test_a_bad_table_is_named(train, tmp_path, name, content, said):
    (tmp_path / "data" / name).write_text(content)
    assert said in train("run", f"data.root={tmp_path / 'data' / name}", status=2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_repeats_itself_with_a_graph_for_each_length(ferry, train, tmp_path):
    file = write_csv(tmp_path / "data/long.csv", make_rows(400, longest=90))
    words = [f"model.weights={make_model(tmp_path / 'model', width=128)}", f"data.root={file}"]
    words += ["device=cuda", "train.deterministic=true", "optimizer.lr=0.0005", "train.epochs=4"]
    train("unbroken", *words)
    train("broken", *words, "train.max_steps=70")
    train("broken", *words, "--resume")
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    summary = json.loads((tmp_path / "unbroken/summary.json").read_text())
    on_cpu = ferry("eval", tmp_path / "unbroken", "--json", "device=cpu").stdout
    assert summary["val_accuracy"] > 0.9
    assert json.loads(on_cpu)["val_loss"] == pytest.approx(summary["val_loss"], abs=2e-3)
