"""Runs the generated C, and holds each step to the graph and the graph to an oracle. docs/verify.md gives the rules."""

from aot.harness.verify.metrics import Tolerance
from aot.harness.verify.verification import Verification, VerifyRequest
from aot.harness.verify.verifier import verify

__all__ = ["Tolerance", "Verification", "VerifyRequest", "verify"]
