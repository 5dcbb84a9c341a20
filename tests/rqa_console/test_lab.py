"""How `Lab` takes runs and lists as arguments."""

from tests.support.runs import ended_run


def test_one_name_may_stand_for_a_list_and_a_list_for_several_runs(lab, workspace):
    ended_run(workspace, "plain")
    assert lab.label("plain", tag="keep").tags == ["keep"]
    assert lab.runs(tag="keep", status="done") == lab.wait([lab.run(1)]) == lab.find("plain")
    assert len(lab.curves("plain").metrics["loss"]) == 3
    assert len(lab.answers("plain")) == 1


def test_an_empty_list_of_ids_means_no_runs(lab, workspace):
    ended_run(workspace)
    lab.remove(*lab.runs(ids=[]))
    assert len(lab.runs()) == 1
    assert len(lab.runs(ids=[1])) == 1
    assert lab.runs(ids=[]) == []
