"""What the driver gives every worker of a run. The driver builds it, so nothing here loads PyTorch."""

from dataclasses import dataclass

from sgspark.config import Config
from sgspark.data.prepared import Prepared
from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location


@dataclass(frozen=True)
class Job:
    config: Config
    folder: Location  # the prepared folder
    prepared: Prepared
    threads: int  # of each worker
    checkpoints: Location | None = None
    start: tuple[Location, FileDigest] | None = None  # the folder with a warm start's first weights

    @property
    def tokens(self) -> int:
        """In the corpus, times the epochs."""
        return self.prepared.corpus.tokens * self.config.sampling.epochs
