"""Digests of data, by which stored work is known to belong to it."""

import hashlib
from collections.abc import Iterator

import numpy as np
import xxhash

from recbole_hyper.data.interactions import pair_keys
from recbole_hyper.data.logs import Data
from recbole_hyper.experiment.prepared import Prepared
from recbole_hyper.integration.id_ranges import pooled_source
from recbole_hyper.settings.run import RunSettings


def fingerprint(prepared: Prepared, settings: RunSettings, *, with_test: bool = True) -> str:
    """Changes whenever an id, a row, the split or a candidate does."""
    if settings.format_version == 1:
        return _of_version_1(prepared, with_test)
    digest = xxhash.xxh3_128(digest_of(prepared.training).encode())
    for part in (prepared.valid, prepared.test)[: 1 + with_test]:
        matrices = [each for each in (part.positives, part.known, part.candidates) if each is not None]
        arrays = [
            part.users,
            part.n_relevant[part.users],
            *(side for each in matrices for side in each.sorted_indices().nonzero()),
        ]
        for array in [*(each.astype(np.int64) for each in arrays), *_arrays(part.inputs)]:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def digest_of(data: Data) -> str:
    digest = xxhash.xxh3_128()
    for ids in (data.users, *(log.items for log in data.logs)):
        digest.update("\n".join(ids.names).encode())
    for array in (*_arrays(data), *(source.as_target for source in data.sources)):
        digest.update(np.ascontiguousarray(array).data)
    digest.update(pair_keys(*data.item_tags().sorted_indices().nonzero()).data)
    return digest.hexdigest()


def _arrays(data: Data) -> Iterator[np.ndarray]:
    for log in data.logs:
        yield from (log.pairs.keys, log.pairs.weight, np.sort(log.keys[~log.is_positive]))
        if log.pairs.time is not None:
            yield log.pairs.time


def _of_version_1(prepared: Prepared, with_test: bool) -> str:
    training, n_users = prepared.training, prepared.training.user_ranges.target
    source = pooled_source(training).rows if training.sources else None
    digest = hashlib.sha256()
    for ids in (training.users, training.items if source is None else source.items):
        digest.update("\n".join(ids.names).encode())
    matrices = [training.target.matrix()[:n_users], *([] if source is None else [source.matrix()])]
    for part in (prepared.valid, prepared.test)[: 1 + with_test]:
        digest.update(part.n_relevant[:n_users].astype(np.int64).tobytes())
        matrices += [
            each[:n_users] for each in (part.positives, part.known, part.candidates) if each is not None
        ]
    for matrix in (each.sorted_indices() for each in matrices):
        digest.update(np.r_[matrix.indptr, matrix.indices].astype(np.int64).tobytes())
    return digest.hexdigest()
