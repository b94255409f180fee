# The paper's recipe on Flickr30k Entities.
extends: qmvg-paper.yaml
train_data: {path: data/flickr30k_entities, split: train}
validation_data: {path: data/flickr30k_entities, split: val}
