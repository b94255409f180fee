"""VQA accuracy (Antol et al., 2015)."""

import re
from collections.abc import Sequence

NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
NUMBERS = {word: str(number) for number, word in enumerate(NUMBER_WORDS)} | {"none": "0"}
ARTICLES = {"a", "an", "the"}


def normalise_answer(answer: str) -> str:
    """Lower case, digits for number words, and no articles or punctuation but a decimal point."""
    text = re.sub(r"['\u2019]|(?<=\d),(?=\d)|\.(?!\d)", "", answer.casefold())
    words = re.sub(r"""[;/\[\]"{}()=+\\_\-><@`,?!]""", " ", text).split()
    kept = [NUMBERS.get(word, word) for word in words if word not in ARTICLES]
    return " ".join(kept or words) or answer.strip()  # the answer may be the letter "A", or a sign


def vqa_accuracy(predicted: str | None, answers: Sequence[str]) -> float:
    """How right an answer is, from 0 to 1.

    Where `answers` are people's votes (ten of them, or four or more with repeats) this is VQA's rule: a third for each
    who agrees, up to 1, averaged over leaving out each voter. Otherwise they are all accepted answers.
    """
    if predicted is None:
        return 0.0
    given = [normalise_answer(answer) for answer in answers]
    total, agreeing = len(given), given.count(normalise_answer(predicted))
    if total < 4 or (total < 10 and len(set(answers)) == total):
        return float(agreeing > 0)
    return (agreeing * min(1, (agreeing - 1) / 3) + (total - agreeing) * min(1, agreeing / 3)) / total
