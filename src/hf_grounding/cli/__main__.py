"""`python -m hf_grounding.cli`, and `accelerate launch -m hf_grounding.cli`."""

import sys

from . import main

sys.exit(main())
