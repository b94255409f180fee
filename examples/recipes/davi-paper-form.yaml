# DaVI as in the paper: the visual decoder sees the evidence, but not the attention maps.
extends: davi-base.yaml
model_args: {attention_maps: false}
