"""DaVI: answer grounding by dual visual-linguistic interaction, and its paper's baseline."""

from .baseline import GuidedSegmenterModel
from .configuration import DaVIConfig, GuidedSegmenterConfig
from .modeling import DaVIModel, DaVIOutput
from .processing import DaVIProcessor, GuidedSegmenterProcessor

__all__ = [
    "DaVIConfig",
    "DaVIModel",
    "DaVIOutput",
    "DaVIProcessor",
    "GuidedSegmenterConfig",
    "GuidedSegmenterModel",
    "GuidedSegmenterProcessor",
]
