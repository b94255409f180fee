"""`accelerate launch -m hf_grounding.training`: `examples/train.py` where there is no clone."""

import sys

from . import main

sys.exit(main())
