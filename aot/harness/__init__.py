"""Builds the generated C and runs it: through cffi on this machine, under QEMU for another CPU."""
