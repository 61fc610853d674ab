from aot.passes.sink_transposes import sink_transposes
from tests.passes.graphs import keeps, rewrites


def test_transposes_cancel_across_a_map():
    rewrites(
        sink_transposes,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,3,5] = view(%0, layout=[15,1,3])
          %2: f32[1,3,5] = map(%1, f32[1,3,1]{2.3 1.1 0.3}, expr=max(mul($0, $1), 0.0))
          %3: f32[1,5,3] = view(%2, layout=[15,1,5])
          %4: f32[1,5,8] = conv(%3, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %4
        """,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,5,3] = map(%0, f32[1,1,3]{2.3 1.1 0.3}, expr=max(mul($0, $1), 0.0))
          %2: f32[1,5,8] = conv(%1, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %2
        """,
    )


def test_through_pad_concat_softmax_and_reduce():
    rewrites(
        sink_transposes,
        """
        graph(%0: f32[2,4,3], %1: f32[2,5,6])
          %2: f32[2,3,4] = view(%0, layout=[12,1,3])
          %3: f32[2,3,5] = pad(%2, f32[]{0.0}, amounts=((0,0),(0,0),(1,0)))
          %4: f32[2,6,5] = view(%1, layout=[30,1,6])
          %5: f32[2,9,5] = concat(%3, %4, axis=1)
          %6: f32[2,9,5] = softmax(%5, axis=1, log=False)
          %7: f32[2,9,1] = reduce(%6, kind=max, axes=(2,))
          return %7
        """,
        """
        graph(%0: f32[2,4,3], %1: f32[2,5,6])
          %2: f32[2,5,3] = pad(%0, f32[]{0.0}, amounts=((0,0),(1,0),(0,0)))
          %3: f32[2,5,9] = concat(%2, %1, axis=2)
          %4: f32[2,5,9] = softmax(%3, axis=2, log=False)
          %5: f32[2,1,9] = reduce(%4, kind=max, axes=(1,))
          %6: f32[2,9,1] = view(%5, layout=[9,1,9])
          return %6
        """,
    )


def test_through_cumulate_gather_and_a_table():
    rewrites(
        sink_transposes,
        """
        graph(%0: i32[2,5,3])
          %1: i32[2,3,5] = view(%0, layout=[15,1,3])
          %2: i32[2,3,5] = cumulate(%1, kind=max, axis=2)
          %3: i32[2,3,5] = gather(%2, i64[3]{1 0 1}, axis=1)
          %4: f32[2,3,5] = gather(f32[7]{...}, %3, axis=0)
          return %4
        """,
        """
        graph(%0: i32[2,5,3])
          %1: i32[2,5,3] = cumulate(%0, kind=max, axis=1)
          %2: i32[2,5,3] = gather(%1, i64[3]{1 0 1}, axis=2)
          %3: f32[2,5,3] = gather(f32[7]{...}, %2, axis=0)
          %4: f32[2,3,5] = view(%3, layout=[15,1,3])
          return %4
        """,
    )


def test_through_a_slice():
    rewrites(
        sink_transposes,
        """
        graph(%0: f32[1,5,4])
          %1: f32[1,4,5] = view(%0, layout=[20,1,4])
          %2: f32[1,2,5] = view(%1, layout=[20,5,1]+5)
          %3: f32[1,2,5] = map(%2, expr=max($0, 0.0))
          return %3
        """,
        """
        graph(%0: f32[1,5,4])
          %1: f32[1,5,2] = view(%0, layout=[2,4,1]+1)
          %2: f32[1,5,2] = map(%1, expr=max($0, 0.0))
          %3: f32[1,2,5] = view(%2, layout=[10,1,2])
          return %3
        """,
        exact=True,
    )


def test_group_normalisation_splits_the_axis_that_strides_cannot():
    rewrites(
        sink_transposes,
        """
        graph(%0: f32[1,5,6])
          %1: f32[1,6,5] = view(%0, layout=[30,1,6])
          %2: f32[1,2,15] = view(%1, layout=[30,15,1])
          %3: f32[1,2,15] = normalize(%2, axes=(2,), epsilon=0.125, center=True)
          %4: f32[1,6,5] = view(%3, layout=[30,5,1])
          %5: f32[1,5,6] = view(%4, layout=[30,1,5])
          return %5
        """,
        """
        graph(%0: f32[1,5,6])
          %1: f32[1,5,2,3] = view(%0, layout=[6,6,3,1])
          %2: f32[1,5,2,3] = normalize(%1, axes=(1,3), epsilon=0.125, center=True)
          %3: f32[1,5,6] = view(%2, layout=[6,6,1])
          return %3
        """,
    )


def test_the_rows_of_a_product_may_be_in_any_order():
    rewrites(
        sink_transposes,
        """
        graph(%0: f32[2,5,3])
          %1: f32[5,2,3] = view(%0, layout=[3,15,1])
          %2: f32[5,2,8] = matmul(%1, f32[1,3,8]{...}, f32[8]{...})
          return %2
        """,
        """
        graph(%0: f32[2,5,3])
          %1: f32[2,5,8] = matmul(%0, f32[1,3,8]{...}, f32[8]{...})
          %2: f32[5,2,8] = view(%1, layout=[8,40,1])
          return %2
        """,
    )


def test_the_order_of_most_operands_wins():
    keeps(
        sink_transposes,
        """
        graph(%0: f32[1,5,3], %1: f32[1,3,5], %2: f32[1,3,5])
          %3: f32[1,3,5] = view(%0, layout=[15,1,3])
          %4: f32[1,3,5] = map(%3, %1, %2, expr=add(add($0, $1), $2))
          return %4
        """,
    )


def test_a_sort_needs_its_own_order():
    keeps(
        sink_transposes,
        """
        graph(%0: f32[1,5,3])
          %1: f32[1,3,5] = view(%0, layout=[15,1,3])
          %2: f32[1,3,2], %3: i64[1,3,2] = sort(%1, count=2, descending=False)
          return %2, %3
        """,
    )
