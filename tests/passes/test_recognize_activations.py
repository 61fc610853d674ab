# ruff: noqa: E501  (a node is one line of text)
from aot.passes.recognize_activations import recognize_activations
from tests.passes.graphs import keeps, rewrites


def test_gelu():
    rewrites(
        recognize_activations,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=div($0, 1.4142135))
          %2: f32[16] = map(%1, expr=erf($0))
          %3: f32[16] = map(%2, expr=add($0, 1.0))
          %4: f32[16] = map(%0, %3, expr=mul($0, $1))
          %5: f32[16] = map(%4, expr=mul($0, 0.5))
          return %5
        """,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=mul(mul($0, 0.5), add(erf(mul($0, 0.70710677)), 1.0)))
          return %1
        """,
    )


def test_gelu_by_tanh_is_a_sigmoid():
    rewrites(
        recognize_activations,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=mul(mul($0, 0.5), add(tanh(mul(add($0, mul(mul(mul($0, $0), $0), 0.044715)), 0.7978846)), 1.0)))
          return %1
        """,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=mul($0, sigmoid(mul($0, add(mul(mul($0, $0), 0.071354814), 1.5957692)))))
          return %1
        """,
    )


def test_hard_swish():
    rewrites(
        recognize_activations,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=min(max(add($0, 3.0), 0.0), 6.0))
          %2: f32[16] = map(%1, %0, expr=mul($0, $1))
          %3: f32[16] = map(%2, expr=div($0, 6.0))
          return %3
        """,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=mul($0, min(max(add(mul($0, 0.16666667), 0.5), 0.0), 1.0)))
          return %1
        """,
    )


def test_sigmoid():
    rewrites(
        recognize_activations,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=neg($0))
          %2: f32[16] = map(%1, expr=exp($0))
          %3: f32[16] = map(%2, expr=add(1.0, $0))
          %4: f32[16] = map(%3, expr=div(1.0, $0))
          return %4
        """,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=sigmoid($0))
          return %1
        """,
    )


def test_other_constants_are_another_function():
    keeps(
        recognize_activations,
        """
        graph(%0: f32[16])
          %1: f32[16] = map(%0, expr=div($0, 1.41))
          %2: f32[16] = map(%1, expr=erf($0))
          %3: f32[16] = map(%2, expr=add($0, 1.0))
          %4: f32[16] = map(%0, %3, expr=mul($0, $1))
          %5: f32[16] = map(%4, expr=mul($0, 0.5))
          return %5
        """,
    )


def test_a_gate_of_another_value_is_no_activation():
    keeps(
        recognize_activations,
        """
        graph(%0: f32[16], %1: f32[16])
          %2: f32[16] = map(%0, %1, expr=div(mul($0, min(max(add($1, 3.0), 0.0), 6.0)), 6.0))
          return %2
        """,
    )
