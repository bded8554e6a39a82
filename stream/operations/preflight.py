"""Refusing a changed config before a worker joins its group, so that a bad rollout takes no partition."""

from contextlib import suppress

from state.errors import CheckpointError, StoreUnavailableError, UsageError
from stream.config import Config, PipelineConfig
from stream.service.redis_connection import connect_redis, task_store
from stream.service.stops import PartitionStoppedError
from stream.settings import SettingsChangedError
from stream.task import read_header


def check_settings(config: Config, pipeline: PipelineConfig) -> None:
    """Each restore checks again, and deals with state that can't be read now."""
    with suppress(StoreUnavailableError, CheckpointError):
        if checkpoint := task_store(connect_redis(config.redis), config.redis, pipeline, 0).load():
            try:
                read_header(checkpoint.manifest.header).definition.continued_as(pipeline.definition)
            except SettingsChangedError as error:
                raise UsageError(PartitionStoppedError("settings_changed", str(error)).report(pipeline.name)) from None
