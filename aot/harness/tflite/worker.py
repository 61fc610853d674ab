"""The process in which an interpreter runs, since a model that it dislikes can make it abort.

It is run as a script. It answers each pickled request on stdin with (error, result).
"""

import faulthandler
import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

Interpret = Callable[[Sequence[Any]], list[Any]]

_MOST_SECONDS = 300
"""For one request. An interpreter that has overwritten its own memory may never return."""


def micro(flatbuffer: bytes, outputs: int, arena_size: int) -> Interpret:
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(flatbuffer, arena_size=arena_size)

    def run(inputs: Sequence[Any]) -> list[Any]:
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [interpreter.get_output(position) for position in range(outputs)]

    return run


def litert(flatbuffer: bytes, shapes: Sequence[Sequence[int]]) -> Interpret:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    places = [details["index"] for details in interpreter.get_input_details()]
    for place, shape in zip(places, shapes, strict=True):
        interpreter.resize_tensor_input(place, shape)
    interpreter.allocate_tensors()

    def run(inputs: Sequence[Any]) -> list[Any]:
        for place, array in zip(places, inputs, strict=True):
            interpreter.set_tensor(place, array)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return run


def main() -> None:
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the interpreters print
    run: Interpret = list
    while requests.peek(1):
        verb, *arguments = pickle.load(requests)
        error, result = None, None
        faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
        try:
            if verb == "run":
                result = run(*arguments)
            else:
                run = (micro if verb == "micro" else litert)(*arguments)
        except Exception as failure:  # their errors have no common base
            error = str(failure)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump((error, result), answers)
        answers.flush()


if __name__ == "__main__":
    main()
