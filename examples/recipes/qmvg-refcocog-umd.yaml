# The paper's recipe on RefCOCOg with the UMD split, in the refer layout.
extends: qmvg-paper.yaml
train_data: {path: data/refcocog, subset: umd, split: train}
validation_data: {path: data/refcocog, subset: umd, split: val}
