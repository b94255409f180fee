# The QMVG paper's settings, without data. The recipes for its datasets extend this one.
# The paper names no weight decay or clipping; these are VLTVG's, whose training it follows.
architecture: qmvg
model_args:
  image_size: 640
  max_text_length: 40
vision: full
text: full
epochs: 90
freeze_epochs: 10
drop_epoch: 60
warmup: 0
decay: 0
batch_size: 16
learning_rate: 1.0e-4
vision_learning_rate: 1.0e-5
text_learning_rate: 1.0e-5
betas: [0.9, 0.999]
weight_decay: 1.0e-4
max_grad_norm: 0.1
metric: accuracy
