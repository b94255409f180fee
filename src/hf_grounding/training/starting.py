"""The model and processor that a run starts from."""

import re
from collections import Counter
from typing import Any

import torch
from transformers import BertTokenizer

from ..data import text_field_of
from ..models import FAMILIES, family_of, load_model, load_processor
from ..pipelines import DEFAULT_MODELS, TASKS
from .corpus import Corpus
from .recipe import Recipe


def starting_model(recipe: Recipe, corpus: Corpus) -> tuple[Any, Any]:
    """Load the recipe's checkpoint, or build its architecture from the recipe's seed, in float32."""
    torch.manual_seed(recipe.seed)
    if recipe.architecture is None:
        name = recipe.model or DEFAULT_MODELS[TASKS[text_field_of(corpus.train[0].records)]]
        processor = load_processor(name)
        family_of(name).config.check_fields(recipe.model_args)
        model = load_model(name, dtype=torch.float32, **recipe.model_args)
        if recipe.model_args:
            processor = processor.from_config(model.config, processor.tokenizer)
        return model, processor

    if recipe.architecture not in FAMILIES:
        raise ValueError(f"architecture must be one of {', '.join(FAMILIES)}, got {recipe.architecture!r}.")
    family = FAMILIES[recipe.architecture]
    if recipe.pretrained:
        model = family.model.from_backbones(**recipe.model_args)
        return model, family.processor.from_config(model.config)
    config = family.config.from_fields(**recipe.model_args)
    tokenizer = _word_tokenizer(corpus, config.get_text_config().vocab_size)
    return family.model(config), family.processor.from_config(config, tokenizer)


def _word_tokenizer(corpus: Corpus, size: int) -> BertTokenizer:
    """A random text backbone knows no vocabulary, so give it the training data's commonest words."""
    records = corpus.records
    texts = " ".join(text for column in ("text", "question") for text in records[column][:] if text)
    common = [word for word, _ in Counter(re.findall(r"\w+|\S", texts.lower())).most_common()]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *common][:size]
    return BertTokenizer(vocab={word: index for index, word in enumerate(words)})
