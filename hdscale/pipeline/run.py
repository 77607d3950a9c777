"""One run of a pipeline's steps, which takes appended data out again if they fail a gate."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from hdscale.errors import ConvergenceWarning, GateFailed, HdscaleError, InputError, StoreError
from hdscale.execution.checkpoint import digest
from hdscale.execution.clusters import connected
from hdscale.pipeline.gates import require_converged
from hdscale.pipeline.intake import Intake
from hdscale.pipeline.planning import problems, unmade
from hdscale.pipeline.publishing import Provenance, publish
from hdscale.pipeline.record import Record, ending, reported
from hdscale.pipeline.spec import Pipeline, Step
from hdscale.pipeline.state import State, signature
from hdscale.pipeline.steps import KINDS, PRECEDENTS
from hdscale.results.stores import info
from hdscale.store.identity import whole_identity

Entry = dict[str, Any]


class Run:
    """`on_step` hears of each step as it ends, and `stack` holds the cluster once one is started."""

    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        record: Record,
        force: bool,
        stack: ExitStack,
        on_step: Callable[[Entry], None],
    ) -> None:
        self._pipeline, self._state, self._record, self._force = pipeline, state, record, force
        self._stack, self._on_step, self._cluster = stack, on_step, pipeline.cluster
        # The steps that have appended so far, each with the ids of the parts that later steps see.
        self._parts: dict[Intake, list[str]] = {}
        # What went wrong without ending the run.
        self._unread: list[str] = []
        self._rejected: list[str] = []

    def all(self) -> None:
        steps = self._pipeline.steps
        for step in steps:
            for problem in problems(self._pipeline, step):
                raise InputError(f"step {step.name}: {problem}")
        for at, step in enumerate(steps):
            try:
                self._step(step)
            except GateFailed as failure:
                if not self._sort_out(steps[: at + 1], failure):
                    raise self._ending(GateFailed) from None
        for intake, ids in self._parts.items():
            intake.accept(ids)
        if self._rejected or self._unread:
            raise self._ending(GateFailed if self._rejected else InputError, "the run went on with the other data")

    def _ending(self, kind: type[HdscaleError], *more: str) -> HdscaleError:
        return kind("; ".join([*self._rejected, *self._unread, *more]))

    def _sort_out(self, steps: Sequence[Step], failure: GateFailed) -> bool:
        """Set aside the pending parts that make the last of these steps fail, and say whether it passes with the rest.

        Several are added back one at a time, so that a bad file takes no good one with it.
        """
        suspects = [(intake, part) for intake in self._feeding(steps[-1]) for part in intake.pending]
        if not suspects:
            self._rejected.append(str(failure))
            return False
        repeated = [step for step in steps[:-1] if not step.appends and step.kind != "publish"] + [steps[-1]]
        outcome: GateFailed | None = failure
        passed = 0
        try:
            for at, (intake, part) in enumerate(suspects):
                # With every part shown and none set aside, the outcome is the one already known.
                if at < len(suspects) - 1 or passed < at:
                    outcome = self._attempt(repeated, hiding=[later for _, later in suspects[at + 1 :]])
                else:
                    outcome = failure
                if outcome:
                    self._rejected += [str(outcome), *intake.set_aside(part)]
                else:
                    passed += 1
        finally:
            for intake in self._parts:
                intake.hide(())
        # The outputs are still those of the last attempt, which may have been with a part that is now gone.
        if passed and outcome and (outcome := self._attempt(repeated, hiding=[])):
            self._rejected.append(str(outcome))
        return not outcome

    def _attempt(self, steps: Sequence[Step], hiding: list[str]) -> GateFailed | None:
        for intake in self._parts:
            intake.hide(hiding)
            self._parts[intake] = [part.id for part in intake.contents.shown]
        try:
            for step in steps:
                self._step(step)
        except GateFailed as failure:
            return failure
        return None

    def _feeding(self, step: Step) -> list[Intake]:
        """The appends so far on whose stores a step depends."""
        names = {earlier.name for earlier in self._pipeline.sources_of(step)}
        return [intake for intake in self._parts if intake.step.name in names]

    def _step(self, step: Step) -> None:
        entry, started = {"name": step.name, "run": step.kind, "options": step.options}, time.monotonic()
        try:
            action = self._append if step.appends else self._publish if step.kind == "publish" else self._call
            action(step, entry)
        except BaseException as error:
            entry["status"] = ending(error)
            if isinstance(error, HdscaleError):
                error.args = (f"step {step.name}: {error}",)
            raise
        finally:
            self._record.content["steps"].append(entry | {"seconds": round(time.monotonic() - started, 3)})
            self._on_step(self._record.cleaned(self._record.content["steps"][-1]))
        self._record.save()

    def _append(self, step: Step, entry: Entry) -> None:
        """The store itself knows which files it holds."""
        intake = Intake(step)
        taken = intake.take()
        self._parts[intake] = [part.id for part in intake.contents.parts]
        if not self._parts[intake]:
            raise InputError("; ".join(taken.errors or taken.summary) or f"there is no new file for {intake.out}")
        self._unread += [f"step {step.name}: {error}" for error in taken.errors]
        entry |= reported(info(intake.out))
        entry |= {"summary": [*taken.summary, entry["summary"][0]], "status": "done" if taken.changed else "skipped"}

    def _publish(self, step: Step, entry: Entry) -> None:
        """The published folder knows what is there already."""
        parts = {intake: self._parts[intake] for intake in self._feeding(step)}
        sources = self._pipeline.sources_of(step)
        made = {output for source in sources for output in source.outputs}
        marks = [signature(source, made) for source in (*sources, step) if not source.appends]
        copied = [whole_identity(path) for path in step.inputs if path not in made]
        origin = digest(marks, copied, list(parts.values()))
        try:
            result = publish(
                Provenance(origin, {intake.out: ids for intake, ids in parts.items()}, self._force), **step.options
            )
        except StoreError:
            # An output is damaged, and the next run must not take it for finished.
            for source in sources:
                if set(source.outputs) & set(step.inputs):
                    self._state.forget(source)
            raise
        entry |= reported(result) | {"status": "done"}
        for intake, ids in parts.items():
            intake.accept(ids)

    def _call(self, step: Step, entry: Entry) -> None:
        signed = signature(step)
        if not self._force and (report := self._state.finished(step, signed)) is not None:
            entry |= report | {"status": "skipped"}
            return
        if self._cluster and KINDS[step.kind].clustered:
            self._stack.enter_context(connected(self._cluster))
            self._cluster = None
        own = self._state.begin(step)
        absent = [key for key in PRECEDENTS if key in step.options and unmade(self._pipeline, step.options[key])]
        options = {key: value for key, value in step.options.items() if key not in absent}
        options = ({"overwrite": own} if step.asks_to_overwrite else {}) | options
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                result = KINDS[step.kind].load()(**options)
        except InputError as error:
            error.args = (str(error).replace("with --overwrite", "with 'overwrite: true' in the step"),)
            raise
        entry |= (report := self._record.cleaned(reported(result)))
        if hasattr(result, "attrs"):
            require_converged(result, step.options.get("out", "its result"))
        self._state.finish(step, signed, report)
        entry["status"] = "done"
