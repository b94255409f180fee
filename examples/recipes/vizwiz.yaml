# What the two recipes for VizWiz answer grounding share. The paper gives no rates or lengths, so these are ours.
model_args: {hidden_size: 128, max_text_length: 64}
train_data: {path: data/vizwiz, split: train}
validation_data: {path: data/vizwiz, split: val}
vision: full
text: full
epochs: 20
batch_size: 16
learning_rate: 5.0e-4
ema: 0.999
