"""One run of `retrain`, called a night: what it was asked for, and what it takes from the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pyarrow as pa

from sgspark.config import Config
from sgspark.config.retraining import Policy
from sgspark.evaluate.scores import Score
from sgspark.model.catalog import Catalog, Kind, folder_of
from sgspark.store import inheritance, run_ids, running_counts, scoring
from sgspark.store.limits import Limits
from sgspark.store.record import StoredVersion
from sgspark.store.running_counts import RunningCounts
from sgspark.store.versions import Store


@dataclass(frozen=True, kw_only=True)
class RetrainOptions:
    run_id: str
    from_scratch: bool = False
    as_of: str | date | None = None
    remove: Sequence[str] = ()
    allow_empty: bool = False


@dataclass(frozen=True, kw_only=True)
class Night:
    id: str
    as_of: str | None
    history: Catalog  # the store's other runs
    parent: StoredVersion | None  # the current version
    base: StoredVersion | None  # the parent, unless this is a rebuild
    config: Config  # the parent's settings, overridden by the user's
    policy: Policy
    limits: Limits
    removed_words: list[str]  # as the user listed them, tonight and before
    parent_scores: list[Score]

    @classmethod
    def begin(cls, store: Store, catalog: Catalog, options: RetrainOptions, settings: Mapping[str, Any]) -> "Night":
        """Refuses settings that a warm start cannot take, and gate files that cannot be read."""
        as_of, current = run_ids.as_of(options.run_id, options.as_of), catalog.find(catalog.current)
        parent = StoredVersion.at(folder_of(store.folder, current)) if current else None
        base = None if options.from_scratch else parent
        config, policy = inheritance.inherited(parent, settings, is_warm=bool(base))
        if base:
            inheritance.check_warm(base, config)
        scoring.check_files(policy.gates, config)
        # A refused run that is being tried again is no part of its own history.
        history = Catalog(catalog.current, tuple(v for v in catalog.versions if v.id != options.run_id))
        return cls(
            id=options.run_id,
            as_of=as_of,
            history=history,
            parent=parent,
            base=base,
            config=config,
            policy=policy,
            limits=Limits(history, policy.gates, given=tuple(settings)),
            removed_words=sorted({*store.removed(), *options.remove}),
            parent_scores=scoring.scores(parent.served, policy.gates, config) if parent else [],
        )

    @property
    def kind(self) -> Kind:
        if self.base:
            return "warm"
        return "rebuild" if self.parent else "first"

    @property
    def dependencies(self) -> tuple[Any, ...]:
        """All that its vocabulary depends on, beyond its input and its settings."""
        base_folder = next(self.history.line()).folder if self.base else None
        return base_folder, self.policy.memory, self.removed_words

    def check_input_kind(self, is_text: bool) -> None:
        if self.base:
            inheritance.check_tokens(self.base, is_text)

    def removed_spellings(self, config: Config, is_text: bool) -> pa.Array:
        return inheritance.spellings(self.removed_words, config.tokenizer if is_text else None)

    def running_counts(self, config: Config, is_text: bool) -> RunningCounts:
        removed, memory = self.removed_spellings(config, is_text), self.policy.memory
        if not self.base:
            return RunningCounts(
                counts=running_counts.SCHEMA.empty_table(), known=0, phrases=None, removed=removed, memory=memory
            )
        return RunningCounts(
            counts=self.base.counts,
            known=len(self.base.model),
            phrases=self.base.model.phrases,
            removed=removed,
            memory=memory,
        )
