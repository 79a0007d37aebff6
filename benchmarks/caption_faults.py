"""How often captions break off or repeat themselves, in percent."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from vqa_enrich.text.tokens import tokenize

FUNCTION_WORDS = re.compile(
    "a|an|the|some|another|its|his|her|their|this|that|'s|is|are|was|were|be|has|have|and|or|but|while|as|who|"
    "of|in|on|at|to|with|by|for|from|into|onto|over|under|through|near|next|behind|beside|across|along|down|up"
)


def caption_faults(captions: Sequence[str]) -> dict[str, float]:
    """An unfinished caption ends in a function word, as in "a dog with a".

    A phrase is a word with the one before it, such as "a tie". A function word may repeat.
    """
    words = [tokenize(caption) for caption in captions]
    phrases = [[pair for pair in pairwise(["", *own]) if not FUNCTION_WORDS.fullmatch(pair[1])] for own in words]
    faults = {
        "unfinished": [bool(FUNCTION_WORDS.fullmatch(own[-1])) for own in words],
        "repeat a phrase": [len(set(own)) < len(own) for own in phrases],
        "repeat a word": [len({word for _, word in own}) < len(own) for own in phrases],
    }
    return {name: round(100 * fmean(found), 2) for name, found in faults.items()}
