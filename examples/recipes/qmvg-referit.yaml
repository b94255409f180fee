# The paper's recipe on ReferItGame with the Berkeley split, in the refer layout.
extends: qmvg-paper.yaml
train_data: {path: data/refclef, subset: berkeley, split: train}
validation_data: {path: data/refclef, subset: berkeley, split: val}
