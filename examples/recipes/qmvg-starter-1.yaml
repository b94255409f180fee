# The recipe of qmvg-swin-s, phase 1, for a GPU: new modules and a LoRA of BERT, on four cached views of each photo.
extends: qmvg-mix.yaml
architecture: qmvg
model_args:
  image_size: 448
  max_text_length: 20
vision: frozen
text: lora
views: 4
augmentation: {min_scale: 0.65}
steps: 3300
batch_size: 256
learning_rate: 5.0e-4
text_learning_rate: 3.0e-4
output_dir: outputs/starter-1
