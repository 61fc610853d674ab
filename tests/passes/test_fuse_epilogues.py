# ruff: noqa: E501  (a node is one line of text)
from aot.passes.fuse_epilogues import fuse_epilogues
from tests.passes.graphs import keeps, rewrites


def test_a_residual_add_and_its_activation():
    rewrites(
        fuse_epilogues,
        """
        graph(%0: f32[1,5,8])
          %1: f32[1,5,8] = conv(%0, f32[8,3,8]{...}, f32[8]{...}, windows=(k3p1:1,), groups=1, fill=0)
          %2: f32[1,5,8] = map(%1, %0, expr=add($0, $1))
          %3: f32[1,5,8] = map(%2, expr=max($0, 0.0))
          return %3
        """,
        """
        graph(%0: f32[1,5,8])
          %1: f32[1,5,8] = conv(%0, f32[8,3,8]{...}, f32[8]{...}, %0, windows=(k3p1:1,), groups=1, fill=0, epilogue=max(add($0, $1), 0.0))
          return %1
        """,
    )


def test_through_a_transpose_and_a_reshape():
    rewrites(
        fuse_epilogues,
        """
        graph(%0: f32[6,4], %1: f32[2,3,8])
          %2: f32[6,8] = matmul(%0, f32[4,8]{...}, f32[8]{...})
          %3: f32[3,2,8] = view(%2, layout=[8,24,1])
          %4: f32[3,2,8] = view(%1, layout=[8,24,1])
          %5: f32[3,2,8] = map(%3, %4, expr=add($0, $1))
          return %5
        """,
        """
        graph(%0: f32[6,4], %1: f32[2,3,8])
          %2: f32[6,8] = view(%1, layout=[8,1])
          %3: f32[6,8] = matmul(%0, f32[4,8]{...}, f32[8]{...}, %2, epilogue=add($0, $1))
          %4: f32[3,2,8] = view(%3, layout=[8,24,1])
          return %4
        """,
    )


def test_pools_reductions_and_normalisations_take_one_too():
    rewrites(
        fuse_epilogues,
        """
        graph(%0: f32[1,5,8])
          %1: f32[1,4,8] = pool(%0, kind=max, windows=(k2,))
          %2: f32[1,4,8] = map(%1, expr=max($0, 0.0))
          %3: f32[1,1,8] = reduce(%2, kind=add, axes=(1,))
          %4: f32[1,1,8] = map(%3, expr=abs($0))
          %5: f32[1,1,8] = normalize(%4, axes=(2,), epsilon=0.125, center=True)
          %6: f32[1,1,8] = map(%5, expr=max($0, 0.0))
          return %6
        """,
        """
        graph(%0: f32[1,5,8])
          %1: f32[1,4,8] = pool(%0, kind=max, windows=(k2,), epilogue=max($0, 0.0))
          %2: f32[1,1,8] = reduce(%1, kind=add, axes=(1,), epilogue=abs($0))
          %3: f32[1,1,8] = normalize(%2, axes=(2,), epsilon=0.125, center=True, epilogue=max($0, 0.0))
          return %3
        """,
    )


def test_a_result_that_others_read_stays():
    keeps(
        fuse_epilogues,
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,8] = map(%1, expr=max($0, 0.0))
          return %1, %2
        """,
    )


def test_a_broadcast_result_stays():
    keeps(
        fuse_epilogues,
        """
        graph(%0: f32[1,6], %1: f32[3,8])
          %2: f32[1,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %3: f32[3,8] = map(%2, %1, expr=add($0, $1))
          return %3
        """,
    )


def test_a_slice_of_the_result_stays():
    keeps(
        fuse_epilogues,
        """
        graph(%0: f32[3,6])
          %1: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %2: f32[3,4] = view(%1, layout=[8,1])
          %3: f32[3,4] = map(%2, expr=max($0, 0.0))
          return %3
        """,
    )


def test_an_operand_in_another_order_would_need_a_copy():
    keeps(
        fuse_epilogues,
        """
        graph(%0: f32[3,6], %1: f32[8,3])
          %2: f32[3,8] = matmul(%0, f32[6,8]{...}, f32[8]{...})
          %3: f32[3,8] = view(%1, layout=[1,3])
          %4: f32[3,8] = map(%2, %3, expr=add($0, $1))
          return %4
        """,
    )
