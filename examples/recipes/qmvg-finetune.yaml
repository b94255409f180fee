# Fine-tune qmvg-swin-s on your own rows, in minutes on a CPU: the backbones run once per row and view.
#   accelerate launch examples/train.py --config examples/recipes/qmvg-finetune.yaml --train_data rows.csv --output_dir out
model: qmvg-swin-s
vision: frozen
text: frozen
views: 2
epochs: 20
batch_size: 16
learning_rate: 1.0e-4
