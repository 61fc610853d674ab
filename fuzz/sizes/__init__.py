"""The fuzzer of sizes at run time."""
