"""Invariants that must hold under random sequences of commands, and under random changes to files."""

import json
import shutil
import tempfile
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from engine.errors import InputError
from engine.events import Ended, Scored
from rqa_console.jobs.launch import dispatcher_lease
from rqa_console.lab import Lab
from rqa_console.reports.provenance import describe_run_facts, repeat_command
from rqa_console.reports.runs import runs_table, scores_table
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.sources import BUNDLED
from rqa_console.workspace.run_folder import RunFolder
from tests.support.runs import add, ended_run, scores

places = st.integers(0, 10_000)
ODD = [None, True, -1, 0, 10**30, 1e308, "", "x", "\ud83d", [], [None], ["x"], {}, {"x": 1}]


def test_commands_change_a_workspace_as_a_simple_model_predicts(workspace, small):
    class Commands(RuleBasedStateMachine):
        """Applies each command both to a real workspace and to a model of it in a few dicts and sets."""

        def __init__(self):
            super().__init__()
            self.lab, self.other = (Lab(tempfile.mkdtemp(dir=workspace.root)) for _ in range(2))
            self.dispatcher = dispatcher_lease(self.lab.workspace)
            self.dispatcher.acquire()
            self.status = {}
            self.parent = {}
            self.kept = set()
            self.weights = set()
            self.last_id = 0

        def teardown(self):
            self.dispatcher.release()

        def pick(self, place):
            return sorted(self.status)[place % len(self.status)]

        def needed(self, *statuses):
            """The parents of the runs that have these statuses."""
            return {self.parent[run] for run, status in self.status.items() if status in statuses}

        def arrives(self, run, status, parent=None):
            assert run.id == self.last_id + 1
            self.last_id = run.id
            self.status[run.id] = status
            self.parent[run.id] = parent

        @rule(place=st.none() | places)
        def submit(self, place):
            usable = [run for run in self.weights if self.status[run] == "done"]
            parent = None
            fields = small
            if usable and place is not None:
                parent = usable[place % len(usable)]
                fields = small | {"model": None, "parents": [parent]}
            self.arrives(self.lab.submit("finetune", **fields), "queued", parent)

        @rule()
        def import_one(self):
            ((run, is_new),) = self.lab.import_runs(ended_run(self.other.workspace, status="cancelled").path)
            assert is_new
            self.arrives(run, "cancelled")
            shutil.rmtree(run.folder / "best")

        @precondition(lambda self: "queued" in self.status.values())
        @rule()
        def finish(self):
            run = self.lab.runs(status="queued")[0]
            shutil.copytree(small["model"], run.folder / "best")
            add(RunFolder(run.id, run.folder), Scored(0, scores(50.0)), Ended("done"))
            self.status[run.id] = "done"
            self.weights.add(run.id)

        @precondition(lambda self: self.status)
        @rule(place=places, verb=st.sampled_from(["cancel", "resume"]))
        def cancel_or_resume(self, place, verb):
            run = self.pick(place)
            getattr(self.lab, verb)(run)
            if self.status[run] != "done":
                self.status[run] = "cancelled" if verb == "cancel" else "queued"

        @precondition(lambda self: self.status)
        @rule(place=places)
        def label(self, place):
            self.kept.add(self.lab.label(self.pick(place), tag="keep").id)

        @precondition(lambda self: self.status)
        @rule(place=places)
        def rm(self, place):
            run = self.pick(place)
            with suppress(InputError):
                self.lab.remove(run)
            if self.status[run] != "queued" and run not in self.needed("queued"):
                del self.status[run]
                self.weights.discard(run)

        @rule(lose_the_database=st.booleans())
        def gc(self, lose_the_database):
            if lose_the_database:
                self.lab.workspace.database.unlink(missing_ok=True)
            self.lab.collect(self.lab.garbage(weights=True))
            self.weights &= self.kept | self.needed("queued", "cancelled")

        @invariant()
        def workspace_agrees_with_model(self):
            runs = self.lab.runs()
            assert {run.id: run.status for run in runs} == self.status
            assert {run.id for run in runs if (run.folder / "best").exists()} == self.weights
            assert {run.id for run in runs if run.tags} == self.kept & self.status.keys()

    run_state_machine_as_test(Commands, settings=settings(max_examples=12, stateful_step_count=25))


def slots(value):
    """Each (container, key) pair in some JSON, at any depth."""
    if isinstance(value, dict):
        keys = list(value)
    elif isinstance(value, list):
        keys = range(len(value))
    else:
        return
    for key in keys:
        yield value, key
        yield from slots(value[key])


def mutate(value, place, odd):
    """Replace one value in some JSON by `ODD[odd]`, or delete it if `odd` is past the end of that list."""
    all_slots = list(slots(value))
    holder, key = all_slots[place % len(all_slots)]
    if odd == len(ODD):
        del holder[key]
    else:
        holder[key] = ODD[odd]
    return value


@settings(max_examples=120)
@given(st.sampled_from(["run.json", "events.jsonl"]), places, st.integers(0, len(ODD)))
def test_a_changed_run_folder_costs_that_run_at_most(tmp_path_factory, name, place, odd):
    lab = Lab(tmp_path_factory.mktemp("mutated"), warn=lambda message: None)
    path = ended_run(lab.workspace).path / name
    ended_run(lab.workspace)
    texts = [path.read_text()] if name == "run.json" else path.read_text().splitlines()
    values = [json.loads(text) for text in texts]
    path.write_text("".join(json.dumps(value) + "\n" for value in mutate(values, place, odd)))
    runs = lab.runs()
    assert (runs[-1].id, runs[-1].f1) == (2, 50)
    # None of these may crash.
    runs_table(runs).shown_rows()
    json.dumps([run.as_dict() for run in runs])
    lab.garbage()
    with suppress(InputError):
        describe_run_facts(runs[0], lab.history(runs[0]))
        repeat_command(runs[0])
        scores_table(runs[0])
        lab.plot(runs[0])
        lab.compare(*runs).table()


def test_a_lone_surrogate_in_one_runs_spec_does_not_stop_the_listing(lab, workspace):
    path = ended_run(workspace).path / "run.json"
    ended_run(workspace)
    record = json.loads(path.read_text())
    record["spec"]["decoder"] = "\ud83d"
    path.write_text(json.dumps(record))
    assert (lab.runs()[-1].id, lab.runs()[-1].f1) == (2, 50)


@settings(max_examples=200)
@given(
    places,
    st.sampled_from(['""', '"x"', "-1", "1e999", "true", "[]", "[[]]", "{}", '{ best = "x" }', "1979-05-27", None]),
)
def test_a_changed_study_file_is_planned_or_gets_a_message(place, odd):
    lines = (BUNDLED / "demo.toml").read_text().splitlines()
    assignments = [number for number, line in enumerate(lines) if " = " in line]
    number = assignments[place % len(assignments)]
    lines[number] = f"{lines[number].partition(' = ')[0]} = {odd}" if odd else ""
    try:
        assert Expansion(parse_study("s", "\n".join(lines), "s.toml", {}), Catalog()).planned_runs
    except InputError as error:
        assert str(error).startswith("s.toml")
