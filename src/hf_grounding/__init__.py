"""Where in this photo? Importing the package registers its models and pipelines with transformers."""

from .models import load_model, load_processor
from .models.davi import (
    DaVIConfig,
    DaVIModel,
    DaVIOutput,
    DaVIProcessor,
    GuidedSegmenterConfig,
    GuidedSegmenterModel,
    GuidedSegmenterProcessor,
)
from .models.qmvg import QMVGConfig, QMVGModel, QMVGOutput, QMVGProcessor
from .photos import SAMPLES, load_photo
from .pipelines import load_pipeline

__all__ = [
    "SAMPLES",
    "DaVIConfig",
    "DaVIModel",
    "DaVIOutput",
    "DaVIProcessor",
    "GuidedSegmenterConfig",
    "GuidedSegmenterModel",
    "GuidedSegmenterProcessor",
    "QMVGConfig",
    "QMVGModel",
    "QMVGOutput",
    "QMVGProcessor",
    "load_model",
    "load_photo",
    "load_pipeline",
    "load_processor",
]
