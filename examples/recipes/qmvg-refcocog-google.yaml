# The paper's recipe on RefCOCOg with Google's split, in the refer layout.
extends: qmvg-paper.yaml
train_data: {path: data/refcocog, subset: google, split: train}
validation_data: {path: data/refcocog, subset: google, split: val}
