"""The official VQA evaluation's way of making two spellings of an answer equal, quirks included."""

import re
from functools import lru_cache

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_MOST_PERIODS_REMOVED = 32  # the official code passes a regex flag of this value as the count

_ARTICLES = {"a", "an", "the"}
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
DIGITS_OF_WORDS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_DIGITS = DIGITS_OF_WORDS | {"none": "0"}

# The official list also has I'm, I've, I'd've, let's and she's, in forms that never change a word.
_CONTRACTIONS = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't needn't
    oughtn't shan't shouldn't wasn't weren't won't wouldn't
    could've might've must've not've should've they've we've what've where've who've would've you've
    couldn't've hadn't've mightn't've shouldn't've wouldn't've
    he'd how'd it'd someone'd something'd there'd they'd where'd who'd you'd
    he'd've it'd've she'd've somebody'd've someone'd've something'd've there'd've they'd've we'd've who'd've
    y'all'd've you'd've
    how'll it'll somebody'll someone'll something'll they'll what'll who'll why'll y'all'll you'll
    there're they're what're why're you're
    he's how's somebody's someone's that's there's what's when's where's who's why's
    ma'am o'clock 'ow's'at 'twas y'all
"""
_WITH_APOSTROPHE = {
    word[:position] + word[position + 1 :]: word
    for word in _CONTRACTIONS.split()
    for position, character in enumerate(word)
    if character == "'"
} | {"somebody'd": "somebodyd"}  # the official list has this one backwards


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=2**16)
def normalize_answer(answer: str) -> str:
    answer = trim(answer)
    has_number_comma = _COMMA_IN_NUMBER.search(answer)
    replacements = {
        ord(mark): "" if has_number_comma or f"{mark} " in answer or f" {mark}" in answer else " "
        for mark in _PUNCTUATION
        if mark in answer
    }
    text = _PERIOD.sub("", answer.translate(replacements), count=_MOST_PERIODS_REMOVED)
    words = (_DIGITS.get(word, word) for word in text.lower().split())
    return " ".join(_WITH_APOSTROPHE.get(word, word) for word in words if word not in _ARTICLES)
