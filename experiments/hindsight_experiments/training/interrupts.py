"""Putting off Ctrl-C and SIGTERM until the work so far is saved."""

import signal
import threading
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Inside this context a signal is only noted. A second Ctrl-C takes effect at once."""

    def __enter__(self) -> Interrupts:
        self.received = 0  # the signal's number
        # Only the main thread may handle signals, and one that is ignored must stay so.
        is_main = threading.current_thread() is threading.main_thread()
        self._handlers = {
            number: signal.signal(number, self._note)
            for number in _STOPS
            if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        return self

    def __exit__(self, error_type: Any, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self.received and error_type is None:
            signal.raise_signal(self.received)
            raise KeyboardInterrupt  # The handler let it pass, but the work has stopped.

    def _note(self, number: int, _: Any) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
