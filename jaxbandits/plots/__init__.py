"""Figures. Each function takes optional matplotlib axes, and returns the axes it drew on.

In every function, `log_x` and `log_y` make that axis logarithmic, and `math=True` sets what a label
holds between dollar signs as mathematics. Bands and bars are Student's 95% intervals.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
