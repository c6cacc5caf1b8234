"""Whatever order the transactions of a thread's runs come in, they keep the rules of docs/runs.md."""

from dataclasses import replace
from uuid import uuid4

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import create_engine

from sika.auth.accounts import new_user
from sika.auth.principal import Principal
from sika.config.settings import LimitSettings
from sika.errors import ConflictError
from sika.runtime import wire
from sika.runtime.runs import lifecycle
from sika.runtime.runs.lifecycle import ROLLED_BACK, Outcome
from sika.runtime.runs.request import RunRequest
from sika.storage import runs, threads, users
from sika.storage.records import Run, RunStatus, StopReason, ThreadStatus, now
from sika.storage.sqlite import connect
from sika.storage.tables import schema

LIMITS, REQUEST = LimitSettings(), RunRequest(input={"messages": []}, stream_mode=["values"])
OUTCOMES = [
    Outcome(RunStatus.SUCCESS),
    Outcome(RunStatus.ERROR, error=wire.error("Failure", "It failed.", "graph_error")),
    Outcome(
        RunStatus.TIMEOUT, StopReason.TIMEOUT, wire.error("RunTimeout", "It took too long.", "run_timeout")
    ),
    Outcome(RunStatus.INTERRUPTED, StopReason.INTERRUPT),
]
UNDONE = Outcome(RunStatus.ERROR, StopReason.ROLLBACK, ROLLED_BACK)
SET_ASIDE = Outcome(RunStatus.PENDING, StopReason.SHUTDOWN)
picks = st.integers(0, 5)


def pick(among, back):
    """The latest ones are the likeliest to be still active."""
    return [*among][-1 - back % len(among)]


class Lifecycle(RuleBasedStateMachine):
    """The rules act on a real database, and on a plain account of what it should then hold."""

    def __init__(self, db, user):
        super().__init__()
        self.db, self.user = db, user
        self.thread_id = threads.create(db, user.user_id, None, {}).thread_id
        self.admitted = {}
        self.queue, self.delayed = [], set()
        self.attempts = []  # each that was ever claimed: a worker may wake up long after it was replaced
        self.running = None
        self.ended, self.must_roll_back = {}, set()

    def stored(self, run_id):
        return runs.by_id(self.db, run_id)

    def end(self, run_id, status):
        self.ended[run_id] = status
        self.delayed.discard(run_id)
        self.queue = [other for other in self.queue if other != run_id]

    def stop(self, run_id, action, *, at_once):
        self.must_roll_back |= {run_id} if action == "rollback" else set()
        if at_once:
            self.end(run_id, RunStatus.ERROR if action == "rollback" else RunStatus.INTERRUPTED)

    def began(self, claim):
        self.running = claim.run
        self.attempts.append(claim.run)

    @rule(strategy=st.sampled_from(["reject", "enqueue", "interrupt", "rollback"]), later=st.booleans())
    def admit(self, strategy, later):
        me, kwargs = self.user.user_id, REQUEST.model_dump()
        run = Run(str(uuid4()), self.thread_id, me, me, "a", "g", strategy, {}, kwargs, now(), now())
        arguments = self.db, Principal(self.user), replace(run, due_at=now() if later else None), None, LIMITS
        if strategy == "reject" and self.queue:
            with pytest.raises(ConflictError):
                lifecycle.admit(*arguments)
            assert self.stored(run.run_id) is None
            return
        admission = lifecycle.admit(*arguments)
        assert bool(admission.claim) == (not self.queue and not later)
        displaced = {*self.queue, *self.delayed} if strategy in ("interrupt", "rollback") else set()
        assert {earlier.run_id for earlier in admission.displaced} == displaced
        for run_id in displaced:
            self.stop(run_id, strategy, at_once=run_id in self.delayed)
            assert self.stored(run_id).stop_reason.by_user
        self.admitted[run.run_id] = admission.run
        (self.delayed.add if later else self.queue.append)(run.run_id)
        if admission.claim:
            self.began(admission.claim)

    @precondition(lambda self: self.admitted)
    @rule(back=picks)
    def release(self, back):
        run = pick(self.admitted.values(), back)
        assert (lifecycle.release(self.db, run) is None) == (run.run_id in self.ended)
        if run.run_id in self.delayed:
            self.delayed.remove(run.run_id)
            self.queue.append(run.run_id)

    @precondition(lambda self: self.admitted)
    @rule(back=picks)
    def claim(self, back):
        """Of a running run too, as after a crash."""
        run = pick(self.admitted.values(), back)
        earlier = self.stored(run.run_id).attempt
        claim = lifecycle.claim(self.db, run, LIMITS)
        assert bool(claim) == (self.queue[:1] == [run.run_id])
        if claim:
            assert claim.run.attempt == earlier + 1
            assert claim.run.stop_reason in (None, StopReason.INTERRUPT, StopReason.ROLLBACK)
            self.began(claim)

    @precondition(lambda self: self.admitted)
    @rule(back=picks, action=st.sampled_from(["interrupt", "rollback"]))
    def cancel(self, back, action):
        run_id = pick(self.admitted, back)
        before = self.stored(run_id)
        try:
            lifecycle.cancel(self.db, self.user.user_id, self.thread_id, run_id, StopReason(action))
        except ConflictError:
            assert run_id in self.ended
        if run_id in self.ended:
            assert self.stored(run_id) == before
        else:
            action = "rollback" if run_id in self.must_roll_back else action
            self.stop(run_id, action, at_once=self.queue[:1] != [run_id])
            assert self.stored(run_id).stop_reason == action

    @precondition(lambda self: self.running)
    @rule(outcome=st.sampled_from(OUTCOMES))
    def finish(self, outcome):
        if self.running.run_id in self.must_roll_back:
            assert lifecycle.finish(self.db, self.running, outcome) is None
            outcome = UNDONE
        lifecycle.finish(self.db, self.running, outcome)
        self.end(self.running.run_id, outcome.status)
        self.running = None

    @precondition(lambda self: self.running)
    @rule()
    def set_aside(self):
        lifecycle.finish(self.db, self.running, SET_ASIDE)
        self.attempts.remove(self.running)
        self.running = None

    @precondition(lambda self: any(attempt is not self.running for attempt in self.attempts))
    @rule(back=picks, outcome=st.sampled_from([*OUTCOMES, UNDONE, SET_ASIDE]))
    def finish_too_late(self, back, outcome):
        attempt = pick([attempt for attempt in self.attempts if attempt is not self.running], back)
        assert lifecycle.finish(self.db, attempt, outcome).stop_reason is StopReason.LOST_OWNERSHIP

    @invariant()
    def the_database_agrees(self):
        stored = runs.of_thread(
            self.db, self.user.user_id, self.thread_id, status=None, started=None, limit=99, offset=0
        )
        expected = dict.fromkeys([*self.queue, *self.delayed], RunStatus.PENDING) | self.ended
        expected |= {self.running.run_id: RunStatus.RUNNING} if self.running else {}
        assert {run.run_id: run.status for run in stored} == expected
        assert [run.run_id for run in stored if run.status.is_active and not run.due_at][::-1] == self.queue
        for run in stored:
            assert bool(run.ended_at) == (run.run_id in self.ended)
            assert (run.error == ROLLED_BACK) == (run.run_id in self.must_roll_back & self.ended.keys())
        thread = threads.get(self.db, self.user.user_id, self.thread_id)
        assert (thread.status is ThreadStatus.BUSY) == bool(self.queue)

    def teardown(self):
        """From any state, working off the queue frees the thread."""
        while self.queue:
            self.began(lifecycle.claim(self.db, self.admitted[self.queue[0]], LIMITS))
            self.finish(OUTCOMES[0])
        self.the_database_agrees()


@pytest.mark.slow
def test_runs_keep_their_rules_in_any_order(tmp_path):
    with create_engine("sqlite://", creator=lambda: connect(tmp_path / "sika.db")).begin() as db:
        schema.create_all(db)
        users.add(db, user := new_user("someone@example.com", is_admin=False), None)
        run_state_machine_as_test(
            lambda: Lifecycle(db, user), settings=settings(max_examples=60, stateful_step_count=30)
        )
