"""What a lab holds, and when it finds, renews and lets go of each part."""

from pathlib import Path
from typing import NoReturn, Self

from labsupport import faults, notebook
from labsupport.broker.address import Address
from labsupport.broker.discovery import Broker, find_broker, inspect
from labsupport.broker.node import Node
from labsupport.broker.private import PrivateNodes
from labsupport.equipment import Equipment
from labsupport.errors import LabError
from labsupport.sandbox import sandbox_for
from labsupport.sandbox.base import Sandbox


class Lifetime:
    """The private nodes, the sandbox and the equipment are each made when first needed."""

    def __init__(self, lesson: str) -> None:
        self.lesson = lesson
        self._node_count = 0
        self._private: PrivateNodes | None = None
        self._sandbox: Sandbox | None = None
        self._equipment: Equipment | None = None

    @property
    def broker(self) -> Broker:
        return self._find_sandbox().broker

    @property
    def address(self) -> Address:
        direct = self._claim_sandbox().address
        return link.address if (link := self._equip().way_in) else direct

    @property
    def url(self) -> str:
        """The AMQP URL of this lesson's vhost, for any client. It holds a password."""
        return self.address.url

    @property
    def nodes(self) -> list[Node]:
        self._find_sandbox()
        if not self._private:
            raise LabError("Only private nodes may be stopped. Use open_lab(lesson, nodes=1).")
        return self._private.nodes

    @property
    def urls(self) -> list[str]:
        """This lesson's vhost on each private node."""
        return [node.address.in_vhost(self.address.vhost).url for node in self.nodes]

    @property
    def folder(self) -> Path:
        """A scratch folder, which `reset` replaces with an empty one."""
        return self._equip().folder

    def raise_faults(self) -> None:
        """Raise what has gone wrong in a callback, on a channel or in a worker."""
        if self._equipment:
            self._equipment.report_failed_workers()
        faults.raise_first()

    def disconnect(self) -> None:
        """End this lab's workers, connections and links. The queues stay as they are."""
        if self._equipment:
            self._equipment.switch_off()
        self._rest()

    def reset(self, *, watch: bool = False) -> None:
        """Start again, with nothing running or stored. Then raise any failure not yet seen.

        With `watch`, `connect` and `url` lead through a link that records for `replay`.
        """
        if watch and self._node_count:
            raise LabError(
                "A replay cannot see what a killed node loses. Open a lab without nodes."
            )
        faults.listen()
        self._discard_equipment()
        if self._private:
            self._private.restore()
        self._find_sandbox().reset()
        self._equip()
        if watch:
            self._equip().start_watching(self.address)
        faults.raise_unless_outdated()

    def close(self) -> None:
        """End all that the lesson started and put on the broker. Then raise, as `reset` does."""
        self._discard_equipment()
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            sandbox.hang_up() if self._private else sandbox.release()
        if self._private:
            self._private.discard()
            self._private = None
        faults.raise_unless_outdated()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self.close()
        except LabError as fault:
            if error is None:
                raise
            error.add_note(f"And as the lab closed: {fault}")

    def __reduce__(self) -> NoReturn:
        raise LabError("A worker cannot use `lab`. Pass it lab.url, and connect with pika there.")

    def __repr__(self) -> str:
        return f"Lab {self.lesson} is {'ready' if self._sandbox else 'closed'}."

    def _repr_html_(self) -> str | None:
        if not self._sandbox:
            return None
        return notebook.lab_card(repr(self), self._sandbox.broker, self._sandbox.address.vhost)

    def _find_sandbox(self) -> Sandbox:
        if not self._sandbox:
            if self._node_count:
                # Kept before they boot, so that `close` finds them after an interrupt.
                self._private = self._private or PrivateNodes(self._node_count)
                self._private.restore()
            private = self._private and inspect("private", self._private.nodes[0].address)
            self._sandbox = sandbox_for(private or find_broker(), self.lesson)
        return self._sandbox

    def _claim_sandbox(self) -> Sandbox:
        sandbox = self._find_sandbox()
        sandbox.claim()
        self._equip()
        return sandbox

    def _equip(self) -> Equipment:
        self._equipment = self._equipment or Equipment()
        return self._equipment

    def _discard_equipment(self) -> None:
        if self._equipment:
            self._equipment.discard()
            self._equipment = None

    def _rest(self) -> None:
        if self._sandbox and not (self._equipment and self._equipment.has_workers):
            self._sandbox.rest()

    def _wake(self) -> None:
        if self._sandbox:
            self._sandbox.wake()
