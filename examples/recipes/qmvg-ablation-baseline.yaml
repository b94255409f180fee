# The paper's ablation (table 5): no guidance, and one reasoning stage.
extends: qmvg-refcocog-google.yaml
model_args: {guidance: false, num_stages: 1}
