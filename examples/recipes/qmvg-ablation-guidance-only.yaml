# The paper's ablation (table 5): guidance, and one reasoning stage.
extends: qmvg-refcocog-google.yaml
model_args: {num_stages: 1}
