"""The documented import path of :func:`adapt`."""

import sys

from pettrack_train.training.adaptation.adapt import adapt as adapt

# The attribute ``pettrack_train.adapt`` is the function, so ``pettrack_train.adapt.run.adapt``
# resolves through it.
vars(adapt)["run"] = sys.modules[__name__]
