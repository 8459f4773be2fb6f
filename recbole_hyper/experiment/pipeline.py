"""The steps between a config and a model, for our runs and for users' own RecBole pipelines."""

from recbole_hyper.data.corpus import Corpus, load_corpus
from recbole_hyper.data.datasets import CrossDomainDataset, DomainDataset, dataset_for
from recbole_hyper.data.loaders import HeldOutLoader, TrainLoader, train_loader
from recbole_hyper.data.prepared import PreparedData, prepare
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger


def read_corpus(config: Config) -> Corpus:
    return load_corpus(config.settings)


def split_corpus(config: Config, corpus: Corpus) -> PreparedData:
    data = prepare(corpus, config.settings.eval_args, config.settings.seed)
    logger.info("%s", data.account())
    return data


def loaders_for(config: Config, data: PreparedData) -> tuple[TrainLoader, HeldOutLoader, HeldOutLoader]:
    dataset = dataset_for(config, data.training)
    target: DomainDataset = (
        dataset.target_domain_dataset if isinstance(dataset, CrossDomainDataset) else dataset
    )
    sampled = data.valid.of_at_most(config.settings.max_valid_users, config.settings.seed)
    valid, test = (HeldOutLoader(config, target, part) for part in (sampled, data.test))
    return train_loader(config, dataset), valid, test


def load_data(config: Config) -> tuple[TrainLoader, HeldOutLoader, HeldOutLoader]:
    """Training, validation and test loaders, as RecBole's `create_dataset` and `data_preparation` give."""
    return loaders_for(config, split_corpus(config, read_corpus(config)))
