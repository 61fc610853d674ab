from aot.passes.eliminate_common_subexpressions import eliminate_common_subexpressions
from tests.passes.graphs import keeps, rewrites


def test_equal_nodes_and_constants_merge():
    rewrites(
        eliminate_common_subexpressions,
        """
        graph(%0: f32[2])
          %1: f32[2] = map(%0, f32[2]{1.0 2.0}, expr=add($0, $1))
          %2: f32[2] = map(%1, expr=exp($0))
          %3: f32[2] = map(%0, f32[2]{1.0 2.0}, expr=add($0, $1))
          %4: f32[2] = map(%3, expr=exp($0))
          %5: f32[2] = map(%2, %4, expr=sub($0, $1))
          return %5
        """,
        """
        graph(%0: f32[2])
          %1: f32[2] = map(%0, f32[2]{1.0 2.0}, expr=add($0, $1))
          %2: f32[2] = map(%1, expr=exp($0))
          %3: f32[2] = map(%2, %2, expr=sub($0, $1))
          return %3
        """,
        exact=True,
    )


def test_zeros_of_other_signs_differ():
    keeps(
        eliminate_common_subexpressions,
        """
        graph(%0: f32[2])
          %1: f32[2] = map(%0, f32[2]{0.0 1.0}, expr=add($0, $1))
          %2: f32[2] = map(%0, f32[2]{-0.0 1.0}, expr=add($0, $1))
          return %1, %2
        """,
    )


def test_other_attributes_differ():
    keeps(
        eliminate_common_subexpressions,
        """
        graph(%0: f32[2,2])
          %1: f32[2,2] = softmax(%0, axis=0, log=False)
          %2: f32[2,2] = softmax(%0, axis=1, log=False)
          return %1, %2
        """,
    )
