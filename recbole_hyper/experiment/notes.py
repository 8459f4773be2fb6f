"""What a model does in place of that which it cannot."""

import numpy as np

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.integration.config import Config


def notes_on(config: Config, corpus: Corpus) -> list[str]:
    data = corpus.data
    name, able, settings = config.model_class.__name__, config.capabilities, config.settings
    uses_sources = config.uses_sources
    logs = data.logs if uses_sources else [data.target]
    is_weighted = any(len(log.pairs) and np.ptp(log.pairs.weight) > 0 for log in logs)
    notes = {
        "counts each user-item pair once, whatever its weight, its events or its repeats": is_weighted
        and not able.reads_weights,
        "takes one domain, and learns from the target alone": data.sources and not uses_sources,
        f"takes one source, so the {len(data.sources)} are pooled": len(data.sources) > 1
        and able.domains != "any"
        and uses_sources,
        "learns a shared catalogue as two domains, and does not know which row came first": able.domains
        == "two"
        and any(source.as_target.any() for source in data.sources),
        "does not learn from tags, which serve only to filter its lists": data.is_tagged().any()
        and not able.reads_tags,
        "needs a split that follows time, and here reads each user's rows in a random order": able.needs_order
        and not corpus.follows_time,
        "has a vector for each user, so validation rows are no input at the test without --retrain": (
            settings.eval_args.valid_is_input and not (able.reads_histories or settings.retrain)
        ),
    }
    return [f"{name} {note}." for note, applies in notes.items() if applies]
