from dataclasses import replace
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, BertLMHeadModel

from vqa_enrich.captioning.attention import Packing
from vqa_enrich.captioning.bert_weights import PretrainedBert
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.captioning.repeats import repeat_costs
from vqa_enrich.captioning.search import SearchSettings, beam_search, sample
from vqa_enrich.captioning.self_critical import Reward, SelfCriticalSettings, self_critical_loss
from vqa_enrich.metrics.cider import CiderD
from vqa_enrich.metrics.ngrams import Sentences
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import END, PAD, START, UNKNOWN, WordPieces
from vqa_enrich.vision.settings import EncoderSettings

WORDS = ["red", "blue", "circle"]
FIRST_WORD, SIZE = END + 1, END + 1 + len(WORDS)


def ids_of(captioner, caption):
    return [START, *captioner.words.encode(tokenize(caption)), END]


def teacher_forced(decoder, features, tokens):
    return decoder(features, tokens, Packing(tokens != PAD))


@pytest.fixture(params=["transformer", "lstm", "bert"])
def captioner(request):
    torch.manual_seed(0)
    settings = CaptionerSettings(EncoderSettings(grid=2), DecoderSettings(request.param, width=16, layers=2, heads=2))
    network = Captioner(settings, {"words": WORDS}, channels=8).eval().requires_grad_(False)
    for name, weight in network.named_parameters():  # so that the image and the earlier words matter from the start
        if "attention_out.weight" in name or "lstm.weight" in name:
            weight *= 5
    if request.param == "transformer":
        network.decoder.grounding.text_space.fit(torch.randn(3, 8), network.standardize, [torch.randn(50, 5, 8)])
    return network


def word_bias(captioner):
    decoder = captioner.decoder
    return decoder.classify.bias if captioner.settings.decoder.kind == "lstm" else decoder.word_bias


@pytest.fixture
def features():
    return torch.randn(6, 5, 8, generator=torch.Generator().manual_seed(1))


class Uncached:
    """Steps by running the whole prefix through the training pass."""

    def __init__(self, decoder, features=None, prefixes=None):
        self.decoder, self.features, self.prefixes = decoder, features, prefixes

    def start(self, features):
        return Uncached(self.decoder, features, torch.zeros(len(features), 0, dtype=torch.long))

    def select(self, beams):
        return Uncached(self.decoder, self.features, self.prefixes[beams])

    def step(self, state, tokens):
        prefixes = torch.cat([state.prefixes, tokens.where(tokens != PAD, END).view(-1, 1)], 1)
        logits = teacher_forced(self.decoder, state.features, prefixes.unflatten(0, tokens.shape))
        return logits.view(*tokens.shape, -1, SIZE)[:, :, -1], Uncached(self.decoder, state.features, prefixes)


@pytest.mark.parametrize("position", range(1, 7))
def test_a_later_token_cannot_change_an_earlier_logit(captioner, features, position):
    tokens = torch.randint(FIRST_WORD, SIZE, (6, 2, 7))
    changed = tokens.clone()
    changed[:, :, position] = UNKNOWN
    before, after = (teacher_forced(captioner.decoder, features, t).view(6, 2, 7, SIZE) for t in (tokens, changed))
    assert torch.equal(before[:, :, :position], after[:, :, :position])
    assert (before[:, :, position:] != after[:, :, position:]).any(-1).all()


def test_targets_are_the_next_words_and_padding_changes_nothing(captioner, features):
    long, short = ids_of(captioner, "Red blue circle."), ids_of(captioner, "a circle")
    captions = torch.tensor([[long, [*short, PAD]], [[*short, PAD], [PAD] * 5]])
    logits, targets = captioner(features[:2], captions)
    assert targets.tolist() == [4, 5, 6, END, UNKNOWN, 6, END, UNKNOWN, 6, END]
    cases = [(0, long), (0, short), (1, short)]
    alone = [captioner(features[[image]], torch.tensor([[caption]])).logits for image, caption in cases]
    torch.testing.assert_close(logits, torch.cat(alone))


def test_cached_logits_equal_uncached(captioner, features):
    tokens = torch.randint(FIRST_WORD, SIZE, (6, 3, 9))
    state, stepwise = captioner.decoder.start(features).select(torch.arange(6).repeat_interleave(3)), []
    for column in tokens.unbind(2):
        logits, state = captioner.decoder.step(state, column)
        stepwise.append(logits)
    torch.testing.assert_close(
        torch.stack(stepwise, 2).flatten(0, 2), teacher_forced(captioner.decoder, features, tokens)
    )


@pytest.mark.parametrize("beams", [1, 2, 3, 20])
def test_cached_beam_search_equals_uncached(captioner, features, beams):
    word_bias(captioner)[END] = -10  # long captions with close choices, so that beams swap places
    captioner.decoder.word_vectors.weight *= 0.3
    features = torch.randn(40, *features.shape[1:])
    settings = SearchSettings(beams, max_words=8, length_penalty=1.0)
    cached = beam_search(captioner.decoder, features, settings)
    assert torch.equal(cached, beam_search(Uncached(captioner.decoder), features, settings))
    assert len({tuple(caption) for caption in cached.tolist()}) > 1


@pytest.mark.parametrize("length_penalty", [0, 0.7, 2])
def test_a_wide_beam_finds_the_best_of_all_captions(captioner, features, length_penalty):
    candidates = [[*words, END] for n in (1, 2, 3) for words in product(range(FIRST_WORD, SIZE), repeat=n)]

    def rank(image, caption):
        logits, targets = captioner(image[None], torch.tensor([[[START, *caption]]]))
        return logits.log_softmax(1).gather(1, targets[:, None]).sum() / len(caption) ** length_penalty

    found = beam_search(captioner.decoder, captioner.standardize(features), SearchSettings(50, 3, length_penalty))
    for image, caption in zip(features, found, strict=True):
        assert caption[caption != PAD].tolist() == max(candidates, key=lambda c, image=image: rank(image, c))


def test_a_word_is_repeated_only_if_people_repeat_it(captioner, features):
    red, blue, circle = range(FIRST_WORD, SIZE)
    for weight in captioner.parameters():
        weight.zero_()
    word_bias(captioner)[[END, red]] = torch.tensor([-10, 2.0])
    captioner.settings = replace(captioner.settings, search=SearchSettings(max_words=3))

    def most_reds(training_captions):
        captioner.repeat_costs = repeat_costs(training_captions, SIZE)
        return max(caption.split().count("red") for caption in captioner.generate(features))

    assert most_reds([[red, blue, circle]] * 50) == 1
    assert most_reds([[red, blue, circle]] * 40 + [[red, circle, red]] * 10) == 3


def test_a_caption_does_not_depend_on_its_batch(captioner, features):
    assert captioner.generate(features) == [captioner.generate(image[None])[0] for image in features]


@pytest.mark.parametrize(("token", "bias", "words"), [(END, -50, 30), (END, 50, 1), (UNKNOWN, 50, None)])
def test_search_ends_with_real_words_whatever_the_model_prefers(captioner, features, token, bias, words):
    word_bias(captioner)[token] = bias
    for caption in captioner.generate(features):
        assert caption and set(caption.split()) <= set(WORDS)
        assert words in (None, len(caption.split()))


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_samples_follow_the_models_distribution_over_real_words(captioner, features, temperature):
    draws = torch.rand(1, 4000, 3, generator=torch.Generator().manual_seed(0))
    (captions,) = sample(captioner.decoder, features[:1], draws, temperature)
    (logits,) = teacher_forced(captioner.decoder, features[:1], torch.tensor([[[START]]]))
    shares = captions[:, 0].bincount(minlength=SIZE) / len(captions)
    torch.testing.assert_close(shares[FIRST_WORD:], (logits[FIRST_WORD:] / temperature).softmax(0), atol=0.03, rtol=0)
    for caption in captions.unique(dim=0).tolist():
        end = caption.index(END)
        assert min(caption[:end]) >= FIRST_WORD and set(caption[end + 1 :]) <= {PAD}


def test_a_sampled_caption_depends_on_its_seed_and_not_on_its_batch(captioner, features):
    together = captioner.sample(features, range(6), 2)
    assert together == [captioner.sample(image[None], [seed], 2)[0] for seed, image in enumerate(features)]
    assert together != captioner.sample(features, range(6, 12), 2)


def test_the_reward_is_cider_in_which_the_end_counts():
    images = [["a dog runs with a ball", "a dog with a stick", "a dog runs"], ["a cat sleeps"], ["two men talk"]]
    captions = ["a dog runs", "a dog runs with a"]
    plain = CiderD(Sentences([text.split() for text in texts] for texts in images))
    whole, cut = plain.scores(Sentences([c.split()] for c in captions), Sentences([[t.split() for t in images[0]]] * 2))
    assert cut > whole
    ((whole, cut),) = Reward(images)([[caption.split() for caption in captions]], images[:1])
    assert whole > cut


def test_self_critical_steps_alone_teach_each_image_its_caption(captioner, features):
    references = [["red"], ["blue"], ["circle"]]
    captioner.settings = replace(captioner.settings, search=SearchSettings(max_words=3))
    captioner.decoder.word_vectors.weight *= 0.3  # so that it tries every caption at first
    optimizer = torch.optim.Adam(captioner.requires_grad_().train().parameters(), 0.003)
    reward, settings = Reward(references), SelfCriticalSettings(samples=64, temperature=3)
    for _ in range(100):
        optimizer.zero_grad()
        self_critical_loss(captioner, features[:3], references, reward, settings)[0].backward()
        optimizer.step()
    assert all(part.training for part in captioner.modules())
    assert captioner.eval().generate(features[:3]) == [texts[0] for texts in references]


def test_mixed_precision_loses_no_gradient_to_the_sampling(captioner, features):
    references = [["red circle"], ["blue"]]
    with torch.autocast("cpu", torch.bfloat16):
        loss, _ = self_critical_loss(
            captioner.requires_grad_(), features[:2], references, Reward(references), SelfCriticalSettings()
        )
    loss.backward()
    assert [name for name, weight in captioner.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("layers", [1, 3])
def test_our_bert_gives_the_logits_of_the_librarys_causal_bert(bert, features, layers):
    decoder = DecoderSettings("bert", width=32, layers=layers, heads=2, pretrained=str(bert))
    caption = "A red triangle on a white background"
    pretrained = PretrainedBert(decoder)
    pieces = sorted(set(pretrained.pieces.split(tokenize(caption))))
    ours = Captioner(CaptionerSettings(decoder=decoder), {"words": pieces}, channels=8).eval()
    pretrained.initialize(ours.decoder, pieces)
    logits, _ = ours(features[:1], torch.tensor([[ids_of(ours, caption)]]))

    tokenizer = AutoTokenizer.from_pretrained(bert)
    theirs = BertLMHeadModel.from_pretrained(bert, is_decoder=True, num_hidden_layers=layers)
    words = theirs.get_input_embeddings()(torch.tensor(tokenizer(caption).input_ids[:-1]))
    prefix = ours.decoder.project_image[1](features[0, :1]).relu()
    kept = tokenizer.convert_tokens_to_ids(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *ours.words.words])
    torch.testing.assert_close(logits, theirs(inputs_embeds=torch.cat([prefix, words])[None]).logits[0, 1:, kept])
    assert "##ang" in ours.words.words and "circle" not in ours.words.words


@given(st.lists(st.text("abc-'", min_size=1, max_size=8), max_size=5))
def test_word_pieces_spell_their_words_again(words):
    pieces = WordPieces(["ab", "##cab", *"abc-'", *(f"##{letter}" for letter in "abc-'")])
    assert pieces.decode(pieces.encode(words)) == words
    assert pieces.encode(["abcab", "x"]) == [4, 5, UNKNOWN]
