# The paper's recipe on RefCOCO, in the refer layout.
extends: qmvg-paper.yaml
train_data: {path: data/refcoco, subset: unc, split: train}
validation_data: {path: data/refcoco, subset: unc, split: val}
