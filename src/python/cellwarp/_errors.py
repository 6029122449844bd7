class InputError(ValueError):
    """A fault in the data or the options. The message names the place, the value and the cure."""

    __module__ = "cellwarp"


class DeviceError(RuntimeError):
    """A GPU call failed, or the GPU ran out of memory."""

    __module__ = "cellwarp"
