# From untrained heads to a working QMVG on one CPU core: frozen backbones, cached once, on small photos.
extends: qmvg-mix.yaml
architecture: qmvg
model_args:
  image_size: 224
  max_text_length: 20
vision: frozen
text: frozen
views: 1
steps: 6000
batch_size: 128
learning_rate: 5.0e-4
ema: 0.995
