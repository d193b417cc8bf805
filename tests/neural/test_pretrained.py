import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tokenizers
import torch
import transformers

import sapwood
from sapwood import SequenceTransformerClassifier, SequenceTransformerRegressor, SettingError
from sapwood.neural import precision
from sapwood.neural.sequence.pretrained_tokenizer import PretrainedTokenizer

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["good", "bad", "film", "very", "the", "was", "plot", "dull"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny BERT with random weights, saved with a task's head as the transformers library saves it."""
    folder, tokens = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.BertConfig(
        vocab_size=16, max_position_embeddings=12, initializer_range=0.3, **sizes
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(folder)
    return folder


@pytest.fixture
def reviews():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, random.integers(2, 6))) for _ in range(120)]
    return texts, np.array(["good" in text for text in texts])


def assert_agrees_with_transformers(model, source, texts):
    theirs = transformers.AutoModel.from_pretrained(source, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    for text, tokens in zip(texts, model.transform(texts, per_token=True), strict=True):
        with torch.no_grad():
            expected = theirs(**tokenizer(text, return_tensors="pt"), output_attentions=True)
        np.testing.assert_allclose(tokens, expected.last_hidden_state[0], atol=1e-4)
        attention = model.attention(text)
        np.testing.assert_allclose(attention.weights, torch.cat(expected.attentions), atol=1e-4)
        assert attention.tokens == [tokenizer.cls_token, *tokenizer.tokenize(text), tokenizer.sep_token]


def test_minilm_agrees_with_transformers_and_knows_meanings():
    texts = ["The dog barked.", "A puppy ran home", "Shares fell sharply", "The bank raised its rates"]
    model = SequenceTransformerClassifier(pretrained=MINI_LM, precision="float32")
    model.fit(texts, ["pets", "pets", "money", "money"])
    assert_agrees_with_transformers(model, MINI_LM, ["", "Naïve cats don't unbuckle harnesses!", *texts[:1]])
    assert model.predict(["My kitten sleeps", "Investors sold bonds"]).tolist() == ["pets", "money"]
    exact, rounded = model.transform(texts), model.set_params(precision="bfloat16").transform(texts)
    assert 0 < np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact)


def test_rows_of_any_lengths_and_repeats_are_embedded_as_each_is_alone(folder, reviews):
    model = SequenceTransformerClassifier(pretrained=folder, n_jobs=2)
    model.fit(*reviews, X_val=reviews[0][:9], y_val=reviews[1][:9])
    texts, theirs = ["", *reviews[0], *reviews[0][:9]], transformers.AutoModel.from_pretrained(folder)
    batch = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        tokens, mask = theirs(**batch).last_hidden_state, batch["attention_mask"][..., None]
    np.testing.assert_allclose(model.transform(texts), (tokens * mask).sum(1) / mask.sum(1), atol=1e-4)
    alone = [model.decision_function([text])[0] for text in texts[:20]]
    np.testing.assert_allclose(model.decision_function(texts)[:20], alone, atol=1e-3)
    assert model.transform([]).shape == (0, 16)


def test_a_model_predicts_in_the_precision_of_its_fit(folder, reviews, tmp_path, monkeypatch):
    def fitted(**settings):
        model = SequenceTransformerClassifier(pretrained=folder, random_state=0, device="cpu", **settings)
        return model.fit(texts[:60], y[:60], X_val=texts[60:80], y_val=y[60:80])

    def reopened(model):
        model.save(tmp_path / "m.sapwood")
        return sapwood.load(tmp_path / "m.sapwood").transform(texts)

    texts, y = reviews
    monkeypatch.setattr(precision, "_MIN_WIDTH", 16)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    plain, forced = fitted(), fitted(precision="bfloat16")
    exact, rounded = plain.transform(texts), forced.transform(texts)
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
    assert forced.score(texts[80:], y[80:]) == plain.score(texts[80:], y[80:])

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    chosen = fitted()
    assert np.array_equal(reopened(chosen), rounded)
    assert np.array_equal(reopened(plain), exact)
    assert np.array_equal(fitted(precision="float32").transform(texts), exact)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert np.array_equal(reopened(chosen), exact)


@pytest.mark.parametrize("model_type", ["distilbert", "roberta"])
def test_other_encoders_agree_with_transformers(model_type, folder, reviews, tmp_path):
    sizes = {"vocab_size": 300, "max_position_embeddings": 40, "initializer_range": 0.3}
    if model_type == "distilbert":
        config = transformers.DistilBertConfig(dim=16, n_layers=2, n_heads=2, hidden_dim=24, **sizes)
        vocabulary = transformers.AutoTokenizer.from_pretrained(folder).get_vocab()
        tokenizer = transformers.DistilBertTokenizer(vocab=vocabulary)
    else:
        layers = {
            "hidden_size": 16,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 24,
        }
        config = transformers.RobertaConfig(layer_norm_eps=1e-5, type_vocab_size=1, **layers, **sizes)
        letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *letters, "oo"]
        tokenizer = transformers.RobertaTokenizer(
            vocab={own: at for at, own in enumerate(tokens)}, merges=[("o", "o")]
        )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        theirs = transformers.AutoModelForMaskedLM.from_config(config)
        for weight in theirs.parameters():  # so that no two norms or biases are alike
            weight += 0.1 * torch.randn_like(weight)
    theirs.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = SequenceTransformerClassifier(pretrained=tmp_path).fit(reviews[0][:8], [0, 1] * 4)
    model.save(tmp_path / "m.sapwood")
    texts = ["the film was good", "", "Naïve plot!"]
    assert_agrees_with_transformers(sapwood.load(tmp_path / "m.sapwood"), tmp_path, texts)
    assert model.model_.scorer.max_length == {"distilbert": 40, "roberta": 38}[model_type]


@pytest.mark.parametrize("max_length", [1, 2, 3, 5, 6, 7])
def test_truncation_keeps_the_special_tokens(folder, max_length):
    tokenizer = PretrainedTokenizer((folder / "tokenizer.json").read_text())
    _, names, is_truncated = tokenizer.encode("the film was good", max_length)
    words = ["the", "film", "was", "good"][: max(max_length - 2, 0)]
    assert (names, is_truncated) == (["[CLS]", *words, "[SEP]"][:max_length], max_length < 6)


def test_a_broken_library_is_not_blamed_on_the_model_or_the_file(folder, reviews, tmp_path, monkeypatch):
    model = SequenceTransformerClassifier(pretrained=folder).fit(reviews[0][:8], [0, 1] * 4)
    model.save(tmp_path / "m.sapwood")
    monkeypatch.setattr(tokenizers, "Tokenizer", object)
    for use in (lambda: sapwood.load(tmp_path / "m.sapwood"), lambda: model.fit(*reviews)):
        with pytest.raises(ImportError, match=r"installed tokenizers \S+ does not work with Sapwood"):
            use()


def test_an_unreachable_hub_is_not_blamed_on_the_model(reviews, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SettingError, match=r"on this machine: .*hub cannot be reached") as raised:
        SequenceTransformerClassifier(pretrained="owner/model").fit(*reviews)
    assert "must be" not in str(raised.value)


def test_a_frozen_encoder_stays_as_it_was_and_its_file_needs_no_folder(folder, reviews, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    model = SequenceTransformerClassifier(pretrained=copy, random_state=0).fit(*reviews)
    assert model.score(*reviews) > 0.95
    assert_agrees_with_transformers(model, folder, ["the film was good", "unheard of"])
    assert model.attention("good [SEP]").tokens.count("[SEP]") == 1
    model.save(tmp_path / "m.sapwood")
    shutil.rmtree(copy)
    assert np.array_equal(
        sapwood.load(tmp_path / "m.sapwood").predict_proba(reviews[0]), model.predict_proba(reviews[0])
    )
    with pytest.warns(sapwood.SapwoodWarning, match="Cut 1 row to the first 12 tokens"):
        assert model.attention("very " * 30).tokens[-2:] == ["very", "[SEP]"]


@pytest.mark.parametrize("products", ["float32", "bfloat16"])
def test_fine_tuning_moves_the_encoder_and_lowers_the_error(folder, reviews, products):
    texts, y = reviews[0], np.array([float(text.startswith("good")) for text in reviews[0]])
    frozen = SequenceTransformerRegressor(pretrained=folder, random_state=0).fit(texts, y)
    tuned = SequenceTransformerRegressor(
        pretrained=folder,
        fine_tune=True,
        learning_rate=5e-3,
        max_epochs=20,
        dropout=0,
        n_iter_no_change=20,
        precision=products,
        random_state=0,
    ).fit(texts, y)
    assert np.abs(tuned.transform(texts) - frozen.transform(texts)).max() > 0.01
    assert tuned.score(texts, y) > frozen.score(texts, y)
    assert all(own.predict_interval(texts, 0.5).shape == (120, 2) for own in (frozen, tuned))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", {"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ("config.json", {"num_hidden_layers": 3}, "lacks 'encoder.layer.2"),
        ("config.json", {"intermediate_size": 5}, "wrong shape"),
        ("tokenizer.json", "{}", "tokenizer cannot be read"),
        ("model.safetensors", "cut", "Cannot load"),
    ],
)
def test_an_unusable_folder_is_refused_with_its_cause(folder, reviews, tmp_path, file, content, cause):
    path = shutil.copytree(folder, tmp_path / "copy") / file
    path.write_text(
        content if isinstance(content, str) else json.dumps(json.loads(path.read_text()) | content)
    )
    with pytest.raises(SettingError, match=cause):
        SequenceTransformerClassifier(pretrained=path.parent).fit(*reviews)


def test_an_absent_folder_is_not_sought_on_the_hub(reviews, tmp_path):
    with pytest.raises(SettingError, match="no such folder"):
        SequenceTransformerClassifier(pretrained=tmp_path / "absent").fit(*reviews)


def test_a_local_file_or_path_is_not_sought_on_the_hub(folder, reviews, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("It asked the hub."))
    monkeypatch.chdir(folder)
    for source, cause in [("model.safetensors", "it is a file"), (Path("owner/model"), "no such folder")]:
        with pytest.raises(SettingError, match=cause):
            SequenceTransformerClassifier(pretrained=source).fit(*reviews)
