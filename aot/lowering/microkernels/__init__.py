"""The innermost loops of layers on microcontrollers, as records. A target names its libraries of them."""
