from aot.passes.eliminate_identity import eliminate_identity
from tests.passes.graphs import keeps, rewrites


def test_nodes_that_do_nothing_go():
    rewrites(
        eliminate_identity,
        """
        graph(%0: f32[2,3,1])
          %1: f32[2,3,1] = map(%0, expr=$0)
          %2: f32[2,3,1] = concat(%1, f32[2,0,1]{}, axis=1)
          %3: f32[2,3,1] = pad(%2, f32[]{0.0}, amounts=((0,0),(0,0),(0,0)))
          %4: f32[2,3,1] = reduce(%3, kind=max, axes=(2,))
          return %4
        """,
        """
        graph(%0: f32[2,3,1])
          return %0
        """,
        exact=True,
    )


def test_scalars_become_literals_and_operands_come_once():
    rewrites(
        eliminate_identity,
        """
        graph(%0: f32[6])
          %1: f32[6] = map(%0, f32[1]{2.0}, %0, expr=add(mul($0, $1), $2))
          return %1
        """,
        """
        graph(%0: f32[6])
          %1: f32[6] = map(%0, expr=add(mul($0, 2.0), $0))
          return %1
        """,
        exact=True,
    )


def test_a_broadcast_operand_is_read_once():
    rewrites(
        eliminate_identity,
        """
        graph(%0: f32[1,3])
          %1: f32[5,3] = view(%0, layout=[0,1])
          %2: f32[5,3] = map(%1, expr=max($0, 0.0))
          return %2
        """,
        """
        graph(%0: f32[1,3])
          %1: f32[1,3] = map(%0, expr=max($0, 0.0))
          %2: f32[5,3] = view(%1, layout=[0,1])
          return %2
        """,
        exact=True,
    )


def test_an_empty_result_is_a_constant():
    rewrites(
        eliminate_identity,
        """
        graph(%0: f32[0,3])
          %1: f32[0,3] = map(%0, expr=max($0, 0.0))
          return %1
        """,
        """
        graph(%0: f32[0,3])
          return f32[0,3]{}
        """,
    )


def test_a_sum_that_widens_its_type_stays():
    keeps(
        eliminate_identity,
        """
        graph(%0: i8[3,1])
          %1: i32[3,1] = reduce(%0, kind=add, axes=(1,))
          return %1
        """,
    )


def test_the_position_of_a_lone_element_stays():
    keeps(
        eliminate_identity,
        """
        graph(%0: i64[3,1])
          %1: i64[3,1] = reduce(%0, kind=argmax, axes=(1,))
          return %1
        """,
    )


def test_zeros_of_both_signs_are_not_one_number():
    keeps(
        eliminate_identity,
        """
        graph(%0: f32[2])
          %1: f32[2] = map(%0, f32[2]{0.0 -0.0}, expr=mul($0, $1))
          return %1
        """,
    )
