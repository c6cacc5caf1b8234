import asyncio
import threading

import pytest

from sika.concurrency import HOLD_SECONDS, BatchingExecutor, IdleWaiter


@pytest.fixture
def executor():
    yield (executor := BatchingExecutor("test"))
    executor.close()


async def test_calls_run_in_order_and_each_gets_its_own_outcome(executor):
    done = []

    def divide(by):
        done.append(by)
        return 12 // by

    calls = [executor.call(lambda by=by: divide(by)) for by in (1, 2, 0, 3)]
    calls[1].cancel()
    assert await calls[0] == 12
    with pytest.raises(ZeroDivisionError):
        await calls[2]
    assert await calls[3] == 4
    assert done == [1, 2, 0, 3]


async def test_a_result_does_not_wait_for_a_stuck_call_behind_it(executor):
    gates = [threading.Event() for _ in range(3)]
    calls = [executor.call(gate.wait) for gate in gates]
    try:
        for gate, call in zip(gates, calls, strict=True):
            await asyncio.sleep(2 * HOLD_SECONDS)  # The timer first finds no result to hand out.
            gate.set()
            assert await asyncio.wait_for(call, 10)
    finally:
        for gate in gates:
            gate.set()


async def test_two_event_loops_share_an_executor(executor):
    async def count():
        return await asyncio.gather(*(executor.call(lambda number=number: number) for number in range(200)))

    assert await asyncio.gather(count(), asyncio.to_thread(asyncio.run, count())) == [[*range(200)]] * 2


async def test_background_work_waits_for_a_busy_process_but_not_for_ever(monkeypatch):
    used = iter([0, 1e6] * 3 + [0, 0])
    monkeypatch.setattr("sika.concurrency.time.process_time", lambda: next(used))
    await IdleWaiter(patience=1000).wait()
    assert next(used, None) is None

    used = iter([0, 1e6])
    impatient = IdleWaiter(patience=0.001)
    await impatient.wait()
    await impatient.wait()
    assert next(used, None) is None
