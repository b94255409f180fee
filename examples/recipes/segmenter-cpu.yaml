# The DaVI paper's baseline on davi-base's data. With the features cached, only the last gate reads the question.
extends: davi-base.yaml
architecture: guided-segmenter
model_args: {image_size: 224}
