import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import sapwood
from sapwood import SequenceTransformerClassifier, SequenceTransformerRegressor, SettingError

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
        assert attention.tokens == ["[CLS]", *tokenizer.tokenize(text), "[SEP]"]


def test_minilm_agrees_with_transformers_and_knows_meanings():
    texts = ["The dog barked.", "A puppy ran home", "Shares fell sharply", "The bank raised its rates"]
    model = SequenceTransformerClassifier(pretrained=MINI_LM).fit(texts, ["pets", "pets", "money", "money"])
    assert_agrees_with_transformers(model, MINI_LM, ["", "Naïve cats don't unbuckle harnesses!", *texts[:1]])
    assert model.predict(["My kitten sleeps", "Investors sold bonds"]).tolist() == ["pets", "money"]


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


def test_fine_tuning_moves_the_encoder_and_lowers_the_error(folder, reviews):
    texts, y = reviews[0], np.array([float(text.startswith("good")) for text in reviews[0]])
    frozen = SequenceTransformerRegressor(pretrained=folder, random_state=0).fit(texts, y)
    tuned = SequenceTransformerRegressor(
        pretrained=folder,
        fine_tune=True,
        learning_rate=5e-3,
        max_epochs=20,
        dropout=0,
        n_iter_no_change=20,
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
