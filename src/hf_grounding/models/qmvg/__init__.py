"""QMVG: visual grounding by query guidance and multi-stage reasoning."""

from .configuration import QMVGConfig
from .modeling import QMVGModel, QMVGOutput
from .processing import QMVGProcessor

__all__ = ["QMVGConfig", "QMVGModel", "QMVGOutput", "QMVGProcessor"]
