from picca.methods.base import Embedder, Method, MethodSettings, Run
from picca.methods.parts.consolidation import Consolidation
from picca.settings import PositiveShare
from picca.tracks.task import Task


class WiseFTSettings(MethodSettings):
    share: PositiveShare = 0.8  # of the new weights


class WiseFT(Method):
    """WiSE-FT as MTIL's authors ran it: after each task, average the new weights with the previous ones."""

    Settings = WiseFTSettings

    def __init__(self, settings: WiseFTSettings, run: Run) -> None:
        super().__init__(settings, run)
        self.consolidation = Consolidation(run, settings.share)

    def end_task(self, task: Task, embedder: Embedder) -> None:
        self.consolidation.end_task()
