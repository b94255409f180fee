# Fine-tune all of qmvg-swin-s, with low-rank updates of its backbones: for a GPU, or photos unlike everyday ones.
extends: qmvg-finetune.yaml
vision: lora
text: lora
epochs: 10
