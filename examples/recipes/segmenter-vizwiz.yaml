# The DaVI paper's baseline: a language-guided Swin under the same segmentor, and no answer.
extends: vizwiz.yaml
architecture: guided-segmenter
