"""pycocoevalcap is the oracle. Its scorers are Python; what its Java tokeniser gives is written out here."""

import pytest
import sacrebleu
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from vqa_enrich.metrics.accumulators import Rows, TokenAccuracy
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.intervals import flat, values_of
from vqa_enrich.text.tokens import join_tokens, tokenize

sentences = st.lists(st.sampled_from(["a", "dog", "runs", "on", "grass"]), min_size=1, max_size=12).map(" ".join)
corpora = st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=5)), min_size=1, max_size=8)

PTB_TOKENS = {
    "A man's dog, running!": "a man 's dog running",
    'The sign says "STOP" -- twice...': "the sign says stop twice",
    "They don't fit; it cannot close.": "they do n't fit it can not close",
    "A black-and-white t-shirt (folded)": "a black-and-white t-shirt -lrb- folded -rrb-",
    "The dogs' bowls cost $1,000.50 at 3:30 p.m.": "the dogs bowls cost $ 1,000.50 at 3:30 p.m.",
    "Mr. Lee's rock 'n' roll in the U.S. at 5 o'clock": "mr. lee 's rock 'n' roll in the u.s. at 5 o'clock",
    "red/white café & bar #1": "red/white café & bar # 1",
    "A child in a pink dress .": "a child in a pink dress",
}


@pytest.mark.parametrize(("text", "tokens"), PTB_TOKENS.items())
def test_tokens_are_coco_captions(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.lists(st.sampled_from(sorted({token for line in PTB_TOKENS.values() for token in line.split()}))))
def test_a_written_caption_is_scored_as_the_generated_tokens(tokens):
    assert tokenize(join_tokens(tokens)) == tokens


OTHER_SCRIPTS = {
    "एक नीला वृत्त।": "एक नीला वृत्त",
    "நீல வட்டம்": "நீல வட்டம்",
    "دَائِرَةٌ زَرْقَاءُ\u061f": "دَائِرَةٌ زَرْقَاءُ",
    "می\u200cدود": "می\u200cدود",
    "一个蓝色的圆\uff0c在T恤上。": "一 个 蓝 色 的 圆 在 t 恤 上",
    "青いボール2つ": "青 い ボ ー ル 2 つ",
    "สีน้ำเงิน": "สี น้ ำ เ งิ น",
    "파란 원": "파란 원",
    "¿Qué es «esto»?": "qué es esto",
}


@pytest.mark.parametrize(("text", "tokens"), OTHER_SCRIPTS.items())
def test_words_of_other_scripts(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.lists(st.sampled_from(sorted({token for line in OTHER_SCRIPTS.values() for token in line.split()}))))
def test_tokens_of_other_scripts_survive_being_written(tokens):
    assert tokenize(join_tokens(tokens)) == tokens


def test_a_chinese_caption_that_is_nearly_right_scores_nearly_all():
    assert caption_scores(["一只黑色的狗在草地上跑"], [["一只白色的狗在草地上跑。"]])["bleu1"].value == pytest.approx(
        1000 / 11
    )


def test_invisible_differences_change_no_token():
    assert tokenize("cafe\u0301\u00a0door\x00") == ["caf\u00e9", "door"]


@given(st.text())
def test_tokens_are_never_blank(text):
    assert all(token and not any(map(str.isspace, token)) for token in tokenize(text))


@given(corpora)
def test_scores_equal_pycocoevalcap(corpus):
    ours = values_of(flat(caption_scores(*zip(*corpus, strict=True))))
    results = {image: [caption] for image, (caption, _) in enumerate(corpus)}
    references = {image: texts for image, (_, texts) in enumerate(corpus)}
    assert ours["rouge_l"] == pytest.approx(100 * Rouge().compute_score(references, results)[0])
    assert ours["cider"] == pytest.approx(100 * Cider().compute_score(references, results)[0], abs=1e-9)
    for order, theirs in enumerate(Bleu().compute_score(references, results, verbose=0)[0], 1):
        if ours[f"bleu{order}"]:
            assert ours[f"bleu{order}"] == pytest.approx(100 * theirs)
        else:  # it adds small constants to the counts, where we give a plain zero
            assert theirs < 0.04


@given(st.lists(st.tuples(sentences, sentences, sentences), min_size=1, max_size=8))
def test_bleu_equals_sacrebleu_on_the_same_tokens(corpus):
    captions, *columns = zip(*corpus, strict=True)
    theirs = sacrebleu.corpus_bleu(captions, columns, smooth_method="none", tokenize="none").score
    assert caption_scores(captions, list(zip(*columns, strict=True)))["bleu4"].value == pytest.approx(theirs)


def test_an_empty_caption_scores_zero():
    assert {score.value for score in caption_scores(["", "..."], [["a dog"], ["a cat", ""]]).values()} == {0}


@given(corpora, st.data())
def test_the_metric_keeps_the_whole_set_in_one_order_and_a_repeat_once(corpus, data):
    metric = Rows(tuple[str, list[str]])
    for image in data.draw(st.permutations([*range(len(corpus)), 0])):
        metric.update([f"{image:03}"], [corpus[image]])
    assert metric.compute() == [(caption, list(references)) for caption, references in corpus]


def test_token_accuracy_is_over_all_tokens():
    metric = TokenAccuracy()
    metric.update(["a", "b"], torch.tensor([1, 6]), torch.tensor([2, 8]), [0, 1])
    metric.update(["a"], torch.tensor([1]), torch.tensor([2]), [0])
    assert metric.compute()["token_accuracy"] == 70
