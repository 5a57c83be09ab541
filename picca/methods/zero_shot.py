from picca.methods.base import Method
from picca.methods.disclosure import Disclosure


class ZeroShot(Method):
    """The pretrained model, untouched."""

    trains = False
    disclosure = Disclosure()
