# The mix of phrases on which qmvg-swin-s was trained; its model card describes each file. Other recipes extend this.
train_data:
  - {path: data/phrases/train_flickr.jsonl.gz, weight: 27}
  - {path: data/phrases/train_flickr_span.jsonl.gz, weight: 20}
  - {path: data/phrases/train_flickr_template.jsonl.gz, weight: 6}
  - {path: data/phrases/train_coco_template.jsonl.gz, weight: 35}
  - {path: data/phrases/train_refcoco.jsonl.gz, weight: 3}
  - {path: data/phrases/train_refcocog.jsonl.gz, weight: 3}
  - {path: data/phrases/train_absent.jsonl.gz, weight: 6}
holdout: 0.02
