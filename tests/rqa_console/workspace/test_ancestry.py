"""The walk over ancestors."""

from rqa_console.workspace.ancestry import walk_ancestors


def test_each_ancestor_comes_once_and_depth_first_even_in_a_cycle():
    parents = {"a": "bc", "b": "d", "c": "de", "d": "a", "e": ""}
    assert "".join(walk_ancestors("a", parents.get)) == "abdce"


def test_nodes_with_equal_keys_are_the_same():
    assert list(walk_ancestors(["a", "A", "b"], lambda node: [], key=str.lower)) == ["a", "b"]


def test_with_parents_first_a_node_comes_after_all_its_ancestors():
    parents = {"a": "bc", "b": "d", "c": "de", "d": "", "e": ""}
    assert "".join(walk_ancestors("a", parents.get, parents_first=True)) == "dbeca"
