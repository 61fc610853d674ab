from aot.passes.fuse_maps import fuse_maps
from tests.passes.graphs import keeps, rewrites


def test_a_chain_with_a_diamond_is_one_map():
    rewrites(
        fuse_maps,
        """
        graph(%0: f32[4,8], %1: f32[1,8])
          %2: f32[4,8] = map(%0, %1, expr=add($0, $1))
          %3: f32[4,8] = map(%2, expr=sigmoid($0))
          %4: f32[4,8] = map(%2, %3, expr=mul($0, $1))
          return %4
        """,
        """
        graph(%0: f32[4,8], %1: f32[1,8])
          %2: f32[4,8] = map(%0, %1, expr=mul(add($0, $1), sigmoid(add($0, $1))))
          return %2
        """,
        exact=True,
    )


def test_through_reshapes_and_transposes():
    rewrites(
        fuse_maps,
        """
        graph(%0: f32[6,4])
          %1: f32[6,4] = map(%0, expr=neg($0))
          %2: f32[4,2,3] = view(%1, layout=[1,12,4])
          %3: f32[4,2,3] = map(%2, expr=max($0, 0.0))
          return %3
        """,
        """
        graph(%0: f32[6,4])
          %1: f32[4,2,3] = view(%0, layout=[1,12,4])
          %2: f32[4,2,3] = map(%1, expr=max(neg($0), 0.0))
          return %2
        """,
        exact=True,
    )


def test_slices_each_compute_their_own_part():
    rewrites(
        fuse_maps,
        """
        graph(%0: f32[2,8], %1: f32[2,8])
          %2: f32[2,8] = map(%0, %1, expr=add($0, $1))
          %3: f32[2,4] = view(%2, layout=[8,1])
          %4: f32[2,4] = view(%2, layout=[8,1]+4)
          %5: f32[2,4] = map(%3, %4, expr=mul($0, $1))
          return %5
        """,
        """
        graph(%0: f32[2,8], %1: f32[2,8])
          %2: f32[2,4] = view(%0, layout=[8,1])
          %3: f32[2,4] = view(%1, layout=[8,1])
          %4: f32[2,4] = view(%0, layout=[8,1]+4)
          %5: f32[2,4] = view(%1, layout=[8,1]+4)
          %6: f32[2,4] = map(%2, %3, %4, %5, expr=mul(add($0, $1), add($2, $3)))
          return %6
        """,
        exact=True,
    )


def test_a_value_that_is_broadcast_is_computed_once():
    keeps(
        fuse_maps,
        """
        graph(%0: f32[4,8], %1: f32[1,8])
          %2: f32[1,8] = map(%1, expr=exp($0))
          %3: f32[4,8] = map(%0, %2, expr=mul($0, $1))
          return %3
        """,
    )


def test_so_is_a_value_with_two_readers():
    keeps(
        fuse_maps,
        """
        graph(%0: f32[8])
          %1: f32[8] = map(%0, expr=exp($0))
          %2: f32[8] = map(%1, expr=max($0, 0.0))
          %3: f32[8] = map(%1, expr=neg($0))
          return %2, %3
        """,
    )


def test_and_one_that_is_read_in_two_orders():
    keeps(
        fuse_maps,
        """
        graph(%0: f32[3,3])
          %1: f32[3,3] = map(%0, expr=exp($0))
          %2: f32[3,3] = view(%1, layout=[1,3])
          %3: f32[3,3] = map(%1, %2, expr=add($0, $1))
          return %3
        """,
    )
