"""PolarAE's whole score: the hyperbolic logit, plus terms whose weights are fitted to validation rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from recbole_hyper.layers.choice import Shortlists, fitted_weights, sharpened
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.polar.network import PolarNetwork, Tables
from recbole_hyper.models.polar.terms import POPULARITY, TERMS, Bias, Terms
from recbole_hyper.models.polar.validation import Rating, Validation

STARTING_WEIGHTS = {"rows": 0.5}

_DEMAND_USERS = 20_000
_AMPLE_LISTS = 500
_FEWEST_CHECKED, _ATTEMPTS, _PROMISE_KEPT = 1000, 4, 0.98
# The logit keeps this much weight, even where training has made nothing of it.
_LEAST_LOGIT_WEIGHT = 0.05


@dataclass(frozen=True)
class PolarBlend:
    """A scorer for one state of the network. Biases that depend on that state go in `own_biases`."""

    network: PolarNetwork
    tables: Tables
    terms: Terms
    weights: Mapping[str, float]
    own_biases: dict[str, Tensor] = field(default_factory=dict)

    @cached_property
    def biases(self) -> Tensor:
        weighted = (weight * self.bias(name) for name, weight in self.weights.items() if self._is_bias(name))
        return sum(weighted, torch.zeros_like(self.network.rows.log_popularity))

    @property
    def has_only_biases(self) -> bool:
        return all(map(self._is_bias, self.weights))

    def scores(self, query: Query) -> Tensor:
        return self._completed(self.network.logits(self.tables, query), query)

    def scores_at(self, query: Query, items: Tensor) -> Tensor:
        scores = self.network.logits_at(self.tables, query, items).add_(self.biases[items])
        for name, weight in self.weights.items():
            if not isinstance(term := TERMS[name], Bias):
                scores += weight * torch.from_numpy(
                    self.terms.values_at(term, query, items.cpu().numpy())
                ).to(scores)
        return scores

    def refitted(self, validation: Validation, names: Sequence[str]) -> "PolarBlend":
        """With weights for those of these terms that help.

        A quarter of the users get shortlists from this blend, and the rest from the one fitted to those.
        A fit may still lift items that no shortlist had. If its own lists then fall short of what it
        promised, it is fitted to those too. If that never ends, this blend stays.
        """
        users = validation.users
        first, rest = users.tensor_split([-(-len(users) // 4)])
        checked = first if len(first) >= _FEWEST_CHECKED else users
        lists = [self.shortlists(validation, names, first)]
        if len(rest):
            lists.append(
                self._with_weights(names, _fitted(lists[0], names)).shortlists(validation, names, rest)
            )
        promising = lists[0] if checked is first else Shortlists.joined(lists)
        for _ in range(_ATTEMPTS):
            weights = _fitted(joined := Shortlists.joined(lists), names)
            if len(joined.wanted) >= _AMPLE_LISTS and validation.judges_top_of_list:
                weights = sharpened(joined, weights)
            blend = self._with_weights(names, weights)
            lists.append(blend.shortlists(validation, names, checked))
            if lists[-1].gain(weights) >= _PROMISE_KEPT * promising.gain(weights):
                return blend
        return self

    def gain(self, validation: Validation) -> float:
        """How well the network ranks, with the best weight for popularity. Only its ratios have meaning."""
        lists = self.shortlists(validation, [*STARTING_WEIGHTS], validation.users)
        return lists.gain(_fitted(lists, [*STARTING_WEIGHTS]))

    def shortlists(self, validation: Validation, names: Sequence[str], users: Tensor) -> Shortlists:
        """Their features are the logit, and then these terms."""

        def rate(query: Query) -> Rating:
            logits = self.network.logits(self.tables, query)
            scores = self._completed(logits.clone(), query)

            def features_of(items: Tensor) -> Iterator[Tensor]:
                yield logits.gather(1, items)
                for name in names:
                    if isinstance(term := TERMS[name], Bias):
                        yield self.bias(name)[items]
                    else:
                        yield self.terms.add_to(scores.zero_(), term, query, 1.0).gather(1, items)

            return scores, features_of

        return validation.shortlists(rate, users)

    def _with_weights(self, names: Sequence[str], weights: Tensor) -> "PolarBlend":
        logit_weight, *others = weights.tolist()
        scale = max(logit_weight, _LEAST_LOGIT_WEIGHT)
        pairs = zip(names, others, strict=True)
        return replace(self, weights={name: float(f"{each / scale:.4g}") for name, each in pairs if each})

    def _completed(self, logits: Tensor, query: Query) -> Tensor:
        logits += self.biases
        for name, weight in self.weights.items():
            if not isinstance(term := TERMS[name], Bias):
                self.terms.add_to(logits, term, query, weight)
        return logits

    def _is_bias(self, name: str) -> bool:
        return isinstance(TERMS[name], Bias)

    def bias(self, name: str) -> Tensor:
        if name != "demand":
            return self.terms[name]
        if name not in self.own_biases:
            self.own_biases[name] = self._demand()
        return self.own_biases[name]

    @torch.no_grad()
    def _demand(self) -> Tensor:
        """The logarithm of the chance that the network gives each item, over the users who lack it.

        Some points lie near to many users for no reason but geometry, and this shows which.
        """
        rows, plain = self.network.rows, replace(self, weights=STARTING_WEIGHTS)
        users = rows.target_users[:: -(-len(rows.target_users) // _DEMAND_USERS)]
        demand = torch.zeros_like(rows.log_popularity)
        for batch in users.split(users_per_batch(rows.n_items)):
            query = rows.everyone[batch]
            scores, seen = plain.scores(query), query.histories.between(0, rows.n_items)
            scores[seen.rows, seen.columns] = -torch.inf
            demand += scores.softmax(1).sum(0)
        return (demand / demand.mean()).clamp_min(1e-6).log()


def _fitted(lists: Shortlists, names: Sequence[str]) -> Tensor:
    prior = lists.features.new_tensor([1.0, *(STARTING_WEIGHTS.get(name, 0.0) for name in names)])
    # Popularity's terms help only together, and cost nothing, so they stay wherever they can be fitted well.
    stays = [len(lists.wanted) >= _AMPLE_LISTS and TERMS[name].part == POPULARITY for name in names]
    return fitted_weights(lists, prior, is_optional=(prior == 0) & ~prior.new_tensor([True, *stays]).bool())
