"""The interface of the Hotspot package, on cellwarp's engine.

A script written for Hotspot runs unchanged after `import cellwarp.hotspot as hotspot`.
"""

from cellwarp import _core
from cellwarp.hotspot import modules
from cellwarp.hotspot.hotspot import Hotspot

__all__ = ["Hotspot", "__version__", "is_gpu_available", "modules"]

# The release of Hotspot whose interface this is, and the engine's own.
__version__ = f"1.1.3+cellwarp.{_core.version()}"


def is_gpu_available() -> bool:
    """Whether `use_gpu=True` will work."""
    return bool(_core.gpus())
