# The paper's ablation (table 5): six reasoning stages, and no guidance.
extends: qmvg-refcocog-google.yaml
model_args: {guidance: false}
