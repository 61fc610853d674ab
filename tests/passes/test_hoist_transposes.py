from aot.passes.hoist_transposes import hoist_transposes
from tests.passes.graphs import keeps, rewrites


def test_a_map_writes_the_order_that_a_convolution_needs():
    rewrites(
        hoist_transposes,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3
        """,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,5,3] = view(%0, layout=[15,1,5])
          %2: f32[1,5,3] = map(%1, expr=max($0, 0.0))
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3
        """,
    )


def test_a_pad_writes_the_order_of_an_output():
    rewrites(
        hoist_transposes,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,4,7] = pad(%0, f32[]{0.0}, amounts=((0,0),(1,0),(0,2)))
          %2: f32[1,7,4] = view(%1, layout=[28,1,7])
          return %2
        """,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,5,3] = view(%0, layout=[15,1,5])
          %2: f32[1,7,4] = pad(%1, f32[]{0.0}, amounts=((0,0),(0,2),(1,0)))
          return %2
        """,
        exact=True,
    )


def test_each_copy_of_a_concat_comes_from_its_parts():
    rewrites(
        hoist_transposes,
        """
        graph(%0: f32[1,3,4], %1: f32[1,2,3])
          %2: f32[1,2,3] = map(%1, expr=max($0, 0.0))
          %3: f32[1,3,2] = view(%2, layout=[6,1,3])
          %4: f32[1,3,6] = concat(%0, %3, axis=2)
          %5: f32[1,6,3] = view(%4, layout=[18,1,6])
          %6: f32[1,6,8] = conv(%5, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          %7: f32[1,3,4] = view(%4, layout=[18,6,1]+1)
          return %6, %7
        """,
        """
        graph(%0: f32[1,3,4], %1: f32[1,2,3])
          %2: f32[1,4,3] = view(%0, layout=[12,1,4])
          %3: f32[1,2,3] = map(%1, expr=max($0, 0.0))
          %4: f32[1,6,3] = concat(%2, %3, axis=1)
          %5: f32[1,6,8] = conv(%4, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          %6: f32[1,3,3] = view(%0, layout=[12,4,1]+1)
          %7: f32[1,3,1] = view(%3, layout=[3,1,3])
          %8: f32[1,3,4] = concat(%6, %7, axis=2)
          return %5, %8
        """,
    )


def test_a_map_that_others_read_stays():
    keeps(
        hoist_transposes,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3, %1
        """,
    )


def test_a_transpose_that_is_free_to_read_stays():
    keeps(
        hoist_transposes,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,1,3] = reduce(%2, kind=add, axes=(1,))
          return %3
        """,
    )


def test_parts_that_are_written_in_place_stay():
    keeps(
        hoist_transposes,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,3,5] = map(%0, expr=neg($0))
          %3: f32[1,6,5] = concat(%1, %2, axis=1)
          %4: f32[1,5,6] = view(%3, layout=[30,1,5])
          return %4
        """,
    )
