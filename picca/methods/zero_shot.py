from picca.methods.base import Method


class ZeroShot(Method):
    """The pretrained model, untouched."""

    trains = False
