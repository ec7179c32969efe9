"""An asyncio server on a thread of its own."""

import asyncio
import threading


class BackgroundServer:
    """Runs a subclass's `_serve` inside a `with` block. That must return once `_stopping` is set."""

    def __enter__(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._stopping = self._runner.get_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._runner.run, args=[self._serve()], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._runner.close()
