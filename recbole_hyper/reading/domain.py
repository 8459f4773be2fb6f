"""Read the log that a block of settings names."""

from dataclasses import replace
from pathlib import Path

from recbole_hyper.data import version_1
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading import public
from recbole_hyper.reading.logs import Log, TimeNeed, read_log
from recbole_hyper.reading.tables import TableSource
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings

_FILTERS = ("val_interval", "user_inter_num_interval", "item_inter_num_interval")


def read_domain(
    domain: DomainSettings, settings: RunSettings, need: TimeNeed, may_lack: tuple[str, ...] = ()
) -> Log:
    source = domain.data
    if domain.benchmark_filename:
        if any(getattr(domain, name) is not None for name in _FILTERS) or domain.min_rating != "none":
            logger.warning("As in RecBole, no filter applies to the files of benchmark_filename.")
        source = benchmark_files(domain)[0]
        domain = domain.model_copy(update=dict.fromkeys(_FILTERS) | {"min_rating": "none"})
    elif domain.dataset:
        source = public.rows_of(domain.dataset, domain.data_path)
    assert source is not None
    log = read_part(source, domain, settings, need, may_lack).within_counts()
    return (
        replace(log, origin=domain.dataset) if domain.dataset in public.DEMO_PAIR else log
    ).require_positives()


def read_part(
    source: TableSource,
    domain: DomainSettings,
    settings: RunSettings,
    need: TimeNeed,
    may_lack: tuple[str, ...],
) -> Log:
    log = read_log(source, domain, need, may_lack)
    if settings.format_version == 1:
        return replace(log, rows=version_1.as_read(log.rows, by_time=need != "optional"))
    return log


def benchmark_files(domain: DomainSettings) -> list[Path]:
    """The training rows come first, and the test rows last."""
    if not domain.dataset or len(domain.benchmark_filename or []) not in (2, 3):
        raise UserError(
            "benchmark_filename needs a dataset and its parts: [train, valid, test] or [train, test]."
        )
    return [
        public.locate(domain.dataset, domain.data_path, f"{part}.inter")
        for part in domain.benchmark_filename or []
    ]
