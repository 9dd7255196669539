"""`prepare`: count, shard and publish the shards, for `train` to use later."""

import math
from dataclasses import replace

from sgspark.config import Config
from sgspark.data.shards import disk_remedy
from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.folders import check_room, probe_place, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.publishing import Output
from sgspark.pipeline.counting import count
from sgspark.pipeline.preflight import check_executors
from sgspark.pipeline.reuse import find_prepared_folder, finished_manifest
from sgspark.pipeline.run import Request, finish_publishing, start_run
from sgspark.pipeline.sharding import choose_layout, shard
from sgspark.pipeline.sources import Source, open_source


def prepare(request: Request) -> None:
    config, folder, progress = Config.of(request.settings), request.output, request.progress
    if prepared := find_prepared_folder(request.inputs):
        raise InputError(f"{prepared} is prepared already: give it to `sgspark train`")
    source = open_source(request.inputs, config, folder)
    output, work = Output(folder, contents.PREPARED, request.overwrite), work_folder(folder, config.run.work_dir)
    if not request.overwrite and _is_prepared(folder, source):
        finish_publishing(output, work)
        progress.say(f"{folder} was already prepared from this input with these settings")
        return
    output.check_free()

    with working_in(work, folder), start_run(config.run, work, progress, source.text_bytes) as run:
        check_executors(run, config.run, folder, reads=source.first_file, writes=[probe_place(folder)])
        output.recover(work)  # a killed run's draft takes room
        corpus = choose_layout(run, count(run, source), request.settings, folder, math.inf)
        check_room(folder, corpus.shard_bytes, f"{disk_remedy(corpus.config.sampling)}use a larger disk")
        with output.filling(work) as draft:
            shard(run, corpus, draft)
    progress.say(f"Prepared {folder}")


def _is_prepared(folder: Location, source: Source) -> bool:
    if not (manifest := finished_manifest(folder, source.fingerprint)):
        return False
    as_given = replace(manifest.settings, sampling=manifest.settings.sampling.as_given())
    return as_given == source.config.portable()
