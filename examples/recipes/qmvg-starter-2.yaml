# The recipe of qmvg-swin-s, phase 2, for a GPU: also the inner gates, and a LoRA of Swin's last three stages.
extends: qmvg-mix.yaml
model: outputs/starter-1
vision: lora
text: lora
vision_lora_rank: 16
lora_modules: 'text_encoder|swin\.layers\.[123]\.blocks'
augmentation: {min_scale: 0.65}
steps: 8225
batch_size: 64
learning_rate: 2.0e-4
text_learning_rate: 1.0e-4
vision_learning_rate: 4.0e-4
half: true
output_dir: outputs/starter-2
