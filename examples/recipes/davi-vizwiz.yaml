# DaVI with all of BLIP training. For the paper's ensemble, repeat with other seeds or rates.
extends: vizwiz.yaml
architecture: davi
model_args: {num_heads: 4, num_layers: 2, levels: [4, 8, 12]}
