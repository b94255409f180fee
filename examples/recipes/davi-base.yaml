# davi-base: the mask decoder on a frozen BLIP. First: python examples/questions/make.py DATA questions
architecture: davi
train_data:
  - {path: questions/masks.jsonl, weight: 0.7}
  - {path: questions/boxes.jsonl, weight: 0.12}
  - {path: questions/captions.jsonl, weight: 0.18}
validation_data: questions/held_out.jsonl
views: 1
steps: 4000
batch_size: 16
learning_rate: 1.5e-3
ema: 0.995
validate_every: 2000
half: true
