"""The loop of a real worker, stepped by a test."""

import os
from uuid import uuid4

from batchjobs.engine import hooks
from batchjobs.scheduling.wakeups import Topic
from batchjobs.server import registration
from batchjobs.server.worker import WorkerLoop


class SteppedWorker(WorkerLoop):
    def __init__(self, name="stepped", groups=(), *, server=None):
        self.server = server or registration.register(name, 1, groups)
        self._pipe = os.pipe()
        super().__init__(self.server.pk, f"stepped {uuid4().hex}", self._pipe[0])
        self.report_in()

    def step(self):
        """It waits for no wake-up, which may still be on its way."""
        self.side.heard.update([Topic.JOBS, Topic.SOURCES])
        return super().step()

    def drain(self):
        """Until there is nothing that it could take now."""
        while self.step() or Topic.JOBS in self.side.heard or any(source.waiting() for source in hooks.sources):
            pass

    def close(self):
        self.side.close()
        for end in self._pipe:
            os.close(end)
