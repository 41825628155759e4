"""One crash test's private broker, with the user's program behind a faulty link."""

import contextlib
import random
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Self

from labsupport import faults
from labsupport.broker.discovery import inspect
from labsupport.broker.home import scratch_folder
from labsupport.broker.node import Node
from labsupport.broker.private import PrivateNodes
from labsupport.crashtest.inputs import PATIENCE, Ids, Plan
from labsupport.crashtest.programs import CommandError, Launcher, Program
from labsupport.crashtest.report import CrashReport, DrillResult
from labsupport.crashtest.rig import Rig
from labsupport.errors import LabError
from labsupport.link import wire
from labsupport.link.link import Link
from labsupport.sandbox import definitions, loading
from labsupport.sandbox.base import Facts
from labsupport.sandbox.inventory import Counts, Inventory, Message, NoSuchQueueError
from labsupport.sandbox.vhost import OwnVhost

NOTICE = (
    "Your program runs for real, side effects included, and is killed and restarted many times. "
    "Its broker is a private one, in AMQP_URL."
)
# The course denies these, as RabbitMQ 4.3 does. Here a program should get as far as its verdict.
AS_ON_A_STOCK_BROKER = {
    "deprecated_features.permit.transient_nonexcl_queues": "true",
    "deprecated_features.permit.global_qos": "true",
}
EFFECTS_PAUSE = 0.1
Say = Callable[[str], object]


@contextlib.contextmanager
def private_node() -> Iterator[Node]:
    """Not yet started."""
    private = PrivateNodes(1)
    private.nodes[0].settings = AS_ON_A_STOCK_BROKER
    try:
        yield private.nodes[0]
    finally:
        private.discard()


class Stage:
    """It never looks for another broker, so nothing but its own can come to harm."""

    def __init__(self, plan: Plan, say: Say) -> None:
        self.plan, self.queue, self._say = plan, plan.queue, say
        self.ids, self.chance = Ids(), random.Random(plan.seed)
        self._definitions = plan.definitions and definitions.read(plan.definitions, plan.vhost)
        self.bytes_to_record = 0
        """Of each drill. 0 means all."""
        self._link: Link | None = None
        self._effects_read_at = 0.0
        # Less patience is for a quicker verdict, and not for a quicker start.
        self.time_to_start = max(plan.patience, PATIENCE)

    def __enter__(self) -> Self:
        self._say(NOTICE)
        faults.listen()  # It also keeps the warnings of the test's own publisher off the screen.
        with contextlib.ExitStack() as ending:
            folder = scratch_folder()
            ending.callback(shutil.rmtree, folder, ignore_errors=True)
            node = self.plan.node or ending.enter_context(private_node())
            node.start()
            self.sandbox = OwnVhost(inspect("private", node.address), "crashtest")
            self.inventory = Inventory(self.sandbox, ())
            ending.callback(self.sandbox.hang_up)
            ending.callback(self._close_link)
            self.launcher = Launcher(folder)
            ending.callback(self.launcher.close)
            self.program = Program(self.plan.command, self.launcher)
            ending.callback(self.program.kill)
            self.rig = Rig(node, self.plan.patience, longest=10 * self.time_to_start)
            self.rig.supervise("program", self.program, self.program.is_due_a_restart)
            if loaded := self._reset_vhost():
                self._say(repr(loaded))
            self._ending = ending.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    @property
    def link(self) -> Link:
        if not self._link:
            self._link = Link(self.sandbox.address, first_bytes=self.bytes_to_record)
        return self._link

    def run(self, kind: str, drills: Mapping[str, Callable[[], DrillResult]]) -> CrashReport:
        """Each drill gets a new link and a new process, and after a failure a new vhost."""
        results: list[DrillResult] = []
        for number, (name, drill) in enumerate(drills.items(), 1):
            if results and results[-1].verdict == "failed":
                self._reset_vhost()
            self.rig.faults.clear()
            self.program.url = self.link.url
            results.append(drill())
            self.program.kill()
            self._close_link()
            self._say(f"{number}/{len(drills)} {name}: {results[-1].verdict}")
        return CrashReport(kind, self.queue, self.plan.seed, results)

    def await_start(self, has_begun: Callable[[], object], verb: str) -> None:
        """`verb` is what the program has never done if this raises, such as "published"."""
        program, exits = self.program, len(self.program.exits)
        self.rig.wait(
            lambda: has_begun() or len(program.exits) > exits + 1, patience=self.time_to_start
        )
        if has_begun():
            return
        frames = self.link.frames()
        if len(program.exits) > exits:
            status = program.exits[-1]
            cause = f"The program exited with status {status}, and never {verb}."
            cause += " It did not connect to the broker in AMQP_URL." * (not frames)
            cause += " It must stay in the foreground." * (not status)
        elif not frames:
            cause = (
                f"After {self.time_to_start:g} s, the program has not connected to the broker in "
                "AMQP_URL. Have it read that variable, or raise --patience if it is slow to start."
            )
        else:
            cause = f"The program connected, and after {self.time_to_start:g} s has not {verb}."
        if others := sorted({each.queue for each in wire.subscriptions(frames)} - {self.queue}):
            cause += f" It consumes from {', '.join(map(repr, others))}: check --queue."
        if refusal := wire.refusal(frames):
            cause += f"\nThe broker said: {refusal}"
            cause += "\nHave it declare that, or pass --definitions." * refusal.startswith("404")
        raise self.cannot_judge(cause)

    def cannot_judge(self, cause: str) -> LabError:
        output = self.output()
        ending = (
            f"The program's output ends:\n{output}" if output else "The program printed nothing."
        )
        return LabError(f"{cause}\n{ending}")

    def output(self) -> str:
        return self.program.output.replace(self.sandbox.address.password, "***")

    def effects(self, *, or_nothing: bool = False) -> list[str]:
        """The lines that it prints. A store can be busy for a moment, or not be there yet."""
        give_up_at = time.monotonic() + 3
        while True:
            time.sleep(max(0, self._effects_read_at + EFFECTS_PAUSE - time.monotonic()))
            try:
                printed = self.launcher.run(self.plan.effects, "effects", self.time_to_start)
            except LabError as error:
                if or_nothing and isinstance(error, CommandError):
                    return []
                if time.monotonic() > give_up_at or not isinstance(error, CommandError):
                    raise self.cannot_judge(str(error)) from None
            else:
                return printed.splitlines()
            finally:
                self._effects_read_at = time.monotonic()

    def facts(self) -> Facts:
        """Of the queue under test. Empty if there is none."""
        return self.sandbox.api.get("queues", self.sandbox.address.vhost, self.queue) or {}

    def counts(self) -> Counts | None:
        with contextlib.suppress(NoSuchQueueError):
            return self.inventory.counts([self.queue], exact=False)[self.queue]
        return None

    def take(self) -> dict[str, list[Message]]:
        """Empty the queues. Those beside the one under test may be passed over for a tick."""
        taken = {}
        for queue in self.sandbox.listing("queues", columns="name,type,exclusive,messages_ready"):
            has_any = queue["name"] == self.queue or queue.get("messages_ready", 1)
            if has_any and not queue["exclusive"] and queue["type"] != "stream":
                with contextlib.suppress(NoSuchQueueError):
                    taken[queue["name"]] = self.inventory.take_all(queue["name"])
        return {name: messages for name, messages in taken.items() if messages}

    def require_plain_queue(self) -> None:
        if self.facts().get("type") == "stream" or self.queue.startswith("amq."):
            raise LabError(
                f"{self.queue!r} is a stream, or goes with its connection. The crash test needs a "
                "classic or quorum queue with a name of its own."
            )

    @contextlib.contextmanager
    def no_route_from(self, exchange: str) -> Iterator[None]:
        """For the block, the exchange has no bindings. For the default one, the queue is gone."""
        api, vhost = self.sandbox.api, self.sandbox.address.vhost
        export = api.get("definitions", vhost, fresh=False)
        if not exchange:
            api.delete("queues", vhost, self.queue)
        for each in self.sandbox.listing("bindings") if exchange else ():
            if each["source"] == exchange:
                to = (each["destination_type"][0], each["destination"], each["properties_key"])
                api.delete("bindings", vhost, "e", exchange, *to)
        yield
        api.post("definitions", vhost, body=export)

    @contextlib.contextmanager
    def overruled(self, queues: Iterable[str], definition: Facts) -> Iterator[None]:
        """For the block, an operator policy. Of its limit and a queue's own, the lower holds."""
        path = ("operator-policies", self.sandbox.address.vhost, "crashtest")
        pattern = "^(" + "|".join(rf"\Q{queue}\E" for queue in queues) + ")$"
        policy = {"pattern": pattern, "definition": definition, "apply-to": "queues"}
        self.sandbox.api.put(*path, body=policy)
        try:
            yield
        finally:
            self.sandbox.api.delete(*path)

    def _reset_vhost(self) -> loading.Loaded | None:
        self.sandbox.reset()
        if not self._definitions:
            return None
        return loading.load(self.sandbox, self._definitions, transient=True)

    def _close_link(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
