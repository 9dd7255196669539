"""Prepared folders and training runs for the tests of the trainer, made by the product on its local engine."""

import sgspark
from sgspark.io.location import Location
from sgspark.pipeline.reuse import open_prepared_folder
from sgspark.training.job import Job


def prepare_job(corpus, folder, **settings):
    """A job for one thread, on shards in `folder`."""
    sgspark.prepare(corpus, folder, config={"run.engine": "local"} | settings, overwrite=True, quiet=True)
    shards = open_prepared_folder(Location.of(folder), {})
    return Job(config=shards.config, folder=shards.folder, prepared=shards.manifest, threads=1)


def train_locally(corpus, folder, workers=1, threads=1, **settings):
    """The model of so many real worker processes."""
    config = {"run.engine": "local", "run.threads": threads, "workers": workers, "device": "cpu"} | settings
    return sgspark.train(corpus, folder, config=config, overwrite=True, quiet=True)
