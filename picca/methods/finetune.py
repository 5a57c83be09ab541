from picca.methods.base import Method


class Finetune(Method):
    """The task loss alone. With the default adapter this is plain LoRA."""
