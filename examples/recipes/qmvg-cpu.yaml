# From untrained heads to a working QMVG on one CPU core: frozen backbones, cached once, on small photos.
architecture: qmvg
model_args:
  image_size: 224
  max_text_length: 20
train_data:
  - {path: data/phrases/train_flickr.jsonl.gz, weight: 27}
  - {path: data/phrases/train_flickr_span.jsonl.gz, weight: 20}
  - {path: data/phrases/train_flickr_template.jsonl.gz, weight: 6}
  - {path: data/phrases/train_coco_template.jsonl.gz, weight: 35}
  - {path: data/phrases/train_refcoco.jsonl.gz, weight: 3}
  - {path: data/phrases/train_refcocog.jsonl.gz, weight: 3}
  - {path: data/phrases/train_absent.jsonl.gz, weight: 6}
holdout: 0.02
vision: frozen
text: frozen
views: 1
steps: 4000
batch_size: 128
learning_rate: 5.0e-4
ema: 0.995
